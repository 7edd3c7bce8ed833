"""How the values that TensorFlow and XLA gave are kept in corpus/values. The recorders are in reference/values.

A case names its `op`, and has a `program` and its `inputs`. `answers` holds what each way of running it gave: a list of
tensors, or None if it failed. A case that `is_open` is one whose result the platform decides. One with a
`tolerance` comes of a long computation, which each library rounds in its own way.
"""

import json
import lzma
from pathlib import Path

import ml_dtypes
import numpy as np

FOLDER = Path(__file__).parent / "corpus" / "values"


def dtype(name):
    return np.dtype(object if name == "string" else getattr(ml_dtypes, name, name))


def packed(array):
    """A tensor as its dtype, its shape and its elements. A complex number takes two."""
    array = np.asarray(array)
    flat = np.ascontiguousarray(array).reshape(-1)
    if array.dtype.kind in "OSU":
        return ["string", array.shape, [item.decode() if isinstance(item, bytes) else str(item) for item in flat]]
    if array.dtype.kind == "c":
        flat = flat.view(flat.real.dtype)
    items = [float(str(item)) for item in flat] if "float" in flat.dtype.name else flat.tolist()
    return [array.dtype.name, array.shape, items]


def unpacked(tensor):
    name, shape, items = tensor
    flat = np.array(items, float).view(complex) if "complex" in name else items
    return np.array(flat, dtype(name)).reshape(shape)


def write(name, cases):
    lines = "".join(json.dumps(case, separators=(",", ":")) + "\n" for case in cases)
    (FOLDER / f"{name}.jsonl.xz").write_bytes(lzma.compress(lines.encode()))


def read(name):
    return [json.loads(line) for line in lzma.decompress((FOLDER / f"{name}.jsonl.xz").read_bytes()).splitlines()]
