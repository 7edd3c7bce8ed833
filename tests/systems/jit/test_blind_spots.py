"""Diagnosis of direct calls, TensorFlow 1's control flow and indices. See tests/reference/jit_blind_spots.py."""

import gzip
import json

import pytest

import tfcompkit as tk
from tests.programs import GRAPHS, names

LINES = gzip.decompress((GRAPHS / "jit/blind_spots.jsonl.gz").read_bytes()).splitlines()
CASES = {case["name"]: case for case in map(json.loads, LINES)}


def loaded(name):
    return tk.load(bytes.fromhex(CASES[name]["graph"]))


@pytest.mark.parametrize("name", CASES)
def test_the_verdict_is_tensorflows(name):
    failing = ("will fail", "may fail") if name.startswith("index") else ("will fail",)
    assert tk.diagnose(loaded(name)).verdict in (failing if CASES[name]["error"] else ("no fault found",))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if name.startswith("direct") and case["error"]])
def test_an_argument_that_xla_asks_for_behind_a_direct_call_must_be_constant(name):
    assert "Input 1 to node" in CASES[name]["error"]
    result = tk.consts(loaded(name))
    assert (names(result.arguments), result.as_tensorflow.arguments) == (["k"], [])
    assert [warning.kind for warning in result.warnings] == ["overlooked"]
    (fault,) = tk.diagnose(loaded(name)).faults
    assert (fault.cause, fault.culprit.name) == ("overlooked", "k")


def test_a_misfit_of_constants_is_not_folded_away():
    assert tk.diagnose(loaded("index: size of unique places > times zero")).verdict == "will fail"


def test_an_argument_that_the_cache_forgets_may_fail():
    g = tk.Builder()
    first, second = g.function("first"), g.function("second")
    first.returns(first.Sum(first.constant([[1]]), [first.arg("a", "int32"), first.arg("b", "int32")][0]))
    second.returns(second.Sum(second.constant([[1]]), [second.arg("a", "int32"), second.arg("b", "int32")][1]))
    a, b, c = (g.arg(name, "int32") for name in "abc")
    branch = g.If(g.arg("flag", "bool"), [a, b], then_branch=first, else_branch=second)
    (fault,) = tk.diagnose(g.build(g.call(second, branch, c))).faults
    assert (fault.cause, fault.culprit.name, bool(fault.doubt)) == ("overlooked", "a", True)
