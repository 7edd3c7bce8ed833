"""Inferred shapes against those that TensorFlow 2.22 inferred, recorded by tests/reference/make_shapes.py."""

import gzip
import json

import pytest

import tfcompkit as tk
from tests.conformance import answer
from tests.programs import GRAPHS
from tfcompkit.systems.shapes.known import differ

RECORDED = json.loads(gzip.decompress((GRAPHS / "shapes" / "answers.json.gz").read_bytes()))


def share_known(name, program, given=None):
    result = tk.shapes(program, given)
    assert result.misfits == []
    found = answer.shapes(program, result)
    recorded = RECORDED[name]
    assert [tensor for tensor, shape in recorded.items() if differ(tuple(shape), found.get(tensor))] == []
    known = sum(a is not None and a == b for tensor in found for a, b in zip(recorded.get(tensor, ()), found[tensor]))
    return known / sum(size is not None for shape in recorded.values() for size in shape)


def variables(name, program):
    """Their shapes, which these files leave out, as TensorFlow's reads have them."""
    (call,) = [op for op in program.ops if op.function == program.functions[0] and "PartitionedCall" in op.type]
    reads = [op for op in program.find("ReadVariableOp") if op.function.name == call.attrs["f"]]
    return {call.operands[op.operands[0].position]: RECORDED[name][f"{op.node}:0"] for op in reads}


@pytest.mark.parametrize("name", RECORDED)
def test_shapes_agree(name):
    program = tk.load(GRAPHS / "shapes" / f"{name}.pb.gz")
    assert share_known(name, program, variables(name, program)) > 0.93


@pytest.mark.parametrize("name", [name for name in RECORDED if name.startswith("keras")])
def test_what_uses_prove_of_variables_agrees(name):
    assert share_known(name, tk.load(GRAPHS / "shapes" / f"{name}.pb.gz")) > 0.7
