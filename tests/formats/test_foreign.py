"""A neighbouring format is named, with the line that converts it. The bytes are how real files of each begin."""

import bz2
import gzip
import io
import zipfile

import pytest

import tfcompkit as tk
from tfcompkit.cli import main


def zipped(name):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr(name, "{}")
    return data.getvalue()


CASES = [
    (b"ML\xefR\rStableHLO_v1.15.0\0", "StableHLO as MLIR bytecode", "deserialize_portable_artifact"),
    (b"\x28\0\0\0\x24\0\x50\0ML\xefR\rStableHLO_v1", "a serialized export", "jax.export.deserialize"),
    (b"ML\xefR\rMLIR22.0.0git\0", "MLIR bytecode", "tf-opt FILE"),
    (zipped("model/saved_model.pb"), "a zip archive", "zipfile -e"),
    (b"\x89HDF\r\n\x1a\n\0\0", "an HDF5 file", ".export("),
    (b"\x1c\0\0\0TFL3\x14\0", "a TFLite model", "tf.saved_model.save"),
    (b"\x08\x08\x12\x07pytorch\x1a\x032.1", "an ONNX model", "onnx2tf"),
    (b"\x08\x0e\x3a\x32\n\x0b\n\x01x", "an ONNX model", "onnx2tf"),
    (b"\0\0\x06\x08\x01" + bytes.fromhex("57fb808b247547db"), "a checkpoint", "tf.saved_model.save"),
    (b'model_checkpoint_path: "ckpt-1"\n', "a checkpoint", ".meta"),
    (bz2.compress(b"module {}"), "compressed", "bzip2"),
]


@pytest.mark.parametrize(("data", "name", "line"), CASES, ids=[case[1] for case in CASES])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_it_is_refused_whatever_it_is_called(data, name, line, pack, tmp_path, capsys):
    (file := tmp_path / "model.pb").write_bytes(pack(data))
    assert main(["report", str(file)]) == 2
    message = capsys.readouterr().err
    assert (f"this is {name}" in message, line in message, str(file) in message) == (True, True, True)


@pytest.mark.parametrize("given", [".", "ckpt-1", "ckpt-1.data-00000-of-00001"])
def test_a_checkpoint_by_its_folder_its_prefix_or_a_shard(given, tmp_path):
    for name in ("ckpt-1.index", "ckpt-1.data-00000-of-00001"):
        (tmp_path / name).write_bytes(b"\0\0@@")
    with pytest.raises(tk.InputError, match="this is a checkpoint"):
        tk.load(tmp_path / given)
