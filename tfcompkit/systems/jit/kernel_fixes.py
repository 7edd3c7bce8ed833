"""What to do about an op that has no XLA kernel, by its family. tests/reference/jit_fixes.py tries each."""

import re

from tfcompkit.ir.views import Op

STRINGS = "XLA has no strings. Work on them outside the compiled function, and let only numbers go in and out."
ELSEWHERE = "Split the compiled function at this op, and run the op between the parts."
# The first pattern that an op's type starts with applies.
FAMILIES = {
    "Print|StringFormat": "Return the value from the compiled function, and print it outside.",
    "(Eager)?PyFunc": "Write the Python function in TensorFlow ops, or call it outside the compiled function.",
    ".*Summary": "Return the value from the compiled function, and write the summary outside.",
    ".*Table": "Look the keys up outside the compiled function, or keep the table in a tensor and use tf.gather.",
    ".*(Dataset|Iterator|Optional)": "Iterate outside the compiled function, and pass each batch in.",
    "Resize(Bicubic|Area)|ScaleAndTranslate": 'Resize with method="bilinear" and no antialias, or resize outside.',
    "ResizeNearestNeighborGrad": 'Resize with method="bilinear", or enlarge by a whole factor with tf.repeat.',
    "ImageProjective|CropAndResize|.*(Jpeg|Png|Image$)|SampleDistorted": (
        "Transform the images before the compiled function, for example in the tf.data pipeline."
    ),
    "NonMaxSuppression": "Use tf.image.non_max_suppression_padded with pad_to_max_output_size=True.",
    "Segment": "Use the tf.math.unsorted_segment_ op of that name, with a fixed num_segments.",
    "UniqueWithCounts": "Use tf.unique, and count with tf.math.unsorted_segment_sum of ones.",
    "HistogramFixedWidth": "Find the bins with tf.histogram_fixed_width_bins, and sum their tf.one_hot.",
    "ResourceSparseApply": "Make the gradient dense with tf.convert_to_tensor before it is applied.",
    "Sparse": "Make the tensor dense with tf.sparse.to_dense, and use the dense op.",
    "Ragged": "Pad the rows with to_tensor outside the compiled function, and pass a mask in with them.",
    "TensorListScatter": "Fill the TensorArray with unstack or write, in place of scatter.",
    ".*(Random|Shuffle|Sampler)": "Draw the numbers outside the compiled function, and pass them in.",
}


def fix_for(op: Op) -> str:
    for pattern, fix in FAMILIES.items():
        if re.match(pattern, op.type.removeprefix("tf.")):
            return fix
    return STRINGS if any("tf_type.string" in value.type for value in op.operands + op.results) else ELSEWHERE
