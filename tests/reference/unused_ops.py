"""Random flat programs with nothing to fold, and what TensorFlow's canonicalizer leaves of them.

python tests/reference/unused_ops.py TENSORFLOW_PYTHON      remakes tests/corpus/mlir/answers/unused.json
"""

import json
import random
import re
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

import tfcompkit as tk

ANSWERS = Path(__file__).parents[1] / "corpus/mlir/answers/unused.json"
FLOAT, TABLE = "tensor<*xf32>", "tensor<!tf_type.resource>"


def program(seed):
    """Each op has an attribute `_n`, by which it can be known after the pass."""
    rng, numbers, top = random.Random(seed), count(), tk.Builder()
    top.declare_op("Mystery")
    text, shape = top.arg("text", "tensor<!tf_type.string>"), top.arg("shape", "tensor<?xi32>")

    def fill(g, values, handles, depth):
        def op(name, *operands, **options):
            return g.op(name, *operands, _n=next(numbers), **options)

        def cluster():
            body = g.region()
            fill(body, [*values], [*handles], depth + 1)
            op("tf_device.cluster", regions=[body], types=[])

        choices = [
            lambda: values.append(op("Tanh", rng.choice(values))),
            lambda: values.append(op("Atan2", rng.choice(values), rng.choice(values))),
            lambda: values.append(op("Placeholder", types=FLOAT)),
            lambda: values.append(op("ReadVariableOp", rng.choice(handles), types=FLOAT)),
            lambda: values.append(op("CheckNumerics", rng.choice(values))),
            lambda: values.append(op("RandomUniform", shape, types=FLOAT)),
            lambda: values.append(op("Mystery", rng.choice(values), types=FLOAT, is_stateless=rng.random() < 0.5)),
            lambda: values.append(op("RecvTPUEmbeddingActivations", types=FLOAT)),
            lambda: handles.append(op("VarHandleOp", shared_name=rng.choice("abc"))),
            lambda: op("LookupTableSizeV2", op("HashTableV2", types=TABLE), types="tensor<i64>"),
            lambda: op("AssignAddVariableOp", rng.choice(handles), rng.choice(values)),
            lambda: op("EnqueueTPUEmbeddingBatch", text, text),
            lambda: op("LoadTPUEmbeddingAdagradParameters", rng.choice(values), rng.choice(values)),
            lambda: op("NoOp"),
        ]
        for _ in range(rng.randint(4, 24 // (depth + 1))):
            rng.choice(choices + [cluster] * (depth < 2))()
        return values

    values = fill(top, [top.arg("x", FLOAT)], [top.arg("v", "resource")], 0)
    return top.build(rng.choice(values), form="flat")


def record(python, total=300):
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{seed}.mlir") for seed in range(total)]
        for seed, file in enumerate(files):
            tk.save(program(seed), file)
        command = [python, Path(__file__).with_name("mlir") / "ref", "pass", "func.func(canonicalize)", *files]
        replies = map(json.loads, subprocess.run(command, capture_output=True, check=True).stdout.splitlines())
    survivors = [sorted(map(int, re.findall(r"\b_n = (\d+)", reply["answer"]["text"]))) for reply in replies]
    ANSWERS.write_text("[\n" + ",\n".join(json.dumps(kept, separators=(",", ":")) for kept in survivors) + "\n]\n")


if __name__ == "__main__":
    record(sys.argv[1])
