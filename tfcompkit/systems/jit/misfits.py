"""The check of inputs that cannot fit. XLA works out every shape as it compiles, even in code that would never run."""

from tfcompkit.ir.op_types import tf_types
from tfcompkit.systems.jit.compiled import Compiled, Site
from tfcompkit.systems.jit.fault import Fault
from tfcompkit.systems.jit.shaped import compiled_frames, distinct
from tfcompkit.systems.shapes import why
from tfcompkit.systems.shapes.rule import Frame

RULE = "XLA works out the shapes of all ops as it compiles, on both sides of a branch."
FIX = "Give the op inputs that fit. If it is not meant for these shapes, skip it with a Python if, not with tf.cond."
# XLA was seen to refuse a misfit at each of these. Some of its kernels take more: a pool's window may exceed its input.
TRIED = tf_types("""
    AddN AddV2 BiasAdd BroadcastTo ConcatV2 EnsureShape MatMul MatrixInverse Mul Pack RealDiv Reshape SelectV2
    Slice SparseSoftmaxCrossEntropyWithLogits Split Squeeze StridedSlice Sub Sum TopKV2 Transpose Unpack
""")


def misfits(compiled: Compiled) -> list[Fault]:
    """The ops for which shape inference proves that their inputs cannot fit."""
    return distinct(
        _fault(compiled.site(op), frame)
        for frame in compiled_frames(compiled)
        for op in frame.misfits
        if op in compiled.walk.reached
    )


def _fault(site: Site, frame: Frame) -> Fault:
    doubt = "" if site.op.type in TRIED else "XLA's kernel may take more than TensorFlow's own"
    return site.fault("shape", f"{why.misfit(frame, site.op)}.", FIX, doubt, rule=RULE, cause="misfit")
