"""Formats that are brought by mistake, each with the line that turns it into one that can be read."""

import re
from typing import NamedTuple

from tfcompkit.ir.errors import InputError

HEAD = 2**16  # bytes that are looked at
BINARY = rb"[\x00-\x06\x0e\x10-\x1a]"  # control characters, but for those that a terminal's log has
FROM_STABLEHLO = (
    "In JAX, load the Lowered or the Exported itself. This file's text is given by stablehlo-translate --deserialize "
    "FILE, or by str(jaxlib.mlir.dialects.stablehlo.deserialize_portable_artifact("
    "jax.interpreters.mlir.make_ir_context(), open(FILE, 'rb').read()))"
)
FROM_KERAS = "Convert it to a SavedModel: keras.models.load_model(FILE).export('saved_model')"
FROM_WEIGHTS = (
    "It has values and no graph. Restore it into its model, then: tf.saved_model.save(model, 'saved_model'). "
    "Of TensorFlow 1, load the .meta file beside it"
)
VARINT = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
CHECKPOINT_END = bytes.fromhex("57fb808b247547db")
CHECKPOINT_NAME = re.compile(r"\.data-\d+-of-\d+$|\.weights\.h5$")


class Format(NamedTuple):
    start: bytes
    name: str
    remedy: str


FORMATS = [
    Format(rb"ML\xefR.StableHLO", "StableHLO as MLIR bytecode", FROM_STABLEHLO),
    Format(rb"ML\xefR", "MLIR bytecode", "Convert it to text: tf-opt FILE -o model.mlir, or so with stablehlo-opt"),
    Format(
        rb".\0\0\0.*?ML\xefR.StableHLO",
        "a serialized export of JAX's",
        "Load what this gives: jax.export.deserialize(bytearray(open(FILE, 'rb').read()))",
    ),
    Format(rb"\x89HDF", "an HDF5 file, such as Keras's .h5", FROM_KERAS),
    Format(rb"PK\x03\x04", "a zip archive", "Unpack it: python -m zipfile -e FILE unpacked"),
    Format(rb".{257}ustar[ \0]", "a tar archive", "Unpack it: python -m tarfile -e FILE unpacked"),
    Format(
        rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd", "compressed, and not by gzip", "Unpack it: bzip2, xz or zstd -d FILE"
    ),
    Format(
        rb"...\0TFL3",
        "a TFLite model",
        "Nothing converts that back. Save what it was made from: tf.saved_model.save(model, 'saved_model')",
    ),
    # A SavedModel also starts with a version, but that is 1.
    Format(
        rb"(?=.{0,4096}?" + BINARY + rb")\x08[\x02-\x1f][\x12\x1a\x22\x28\x32\x3a]",
        "an ONNX model",
        "Convert it: onnx2tf -i FILE -osd",
    ),
    Format(rb"version https://git-lfs", "a Git LFS pointer", "Fetch the file itself: git lfs pull"),
    Format(rb"model_checkpoint_path: ", "a checkpoint", FROM_WEIGHTS),
]


def _refusal(name: str, remedy: str) -> str:
    return f"this is {name}: expected TensorFlow MLIR, a GraphDef, a SavedModel, or HLO or StableHLO text. {remedy}"


def checkpoint(file: str) -> InputError:
    return InputError(_refusal("a checkpoint", FROM_WEIGHTS), file)


def refuse_by_name(file: str) -> None:
    """A checkpoint's shards are bare numbers, which only the name gives away."""
    if CHECKPOINT_NAME.search(file):
        raise checkpoint(file)


def refuse_data(data: bytes, file: str) -> None:
    if data.endswith(CHECKPOINT_END):
        raise checkpoint(file)
    for start, name, remedy in FORMATS:
        if re.match(start, data[:HEAD], re.DOTALL):
            raise InputError(_refusal(name, remedy), file)
