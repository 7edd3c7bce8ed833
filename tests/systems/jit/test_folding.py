"""Diagnosis at the edges of folding, of random sizes and of misfits. tests/reference/jit_folding.py records them."""

import gzip
import json
from functools import cache

import pytest

import tfcompkit as tk
from tests.programs import GRAPHS
from tfcompkit.systems.jit import misfits

LINES = gzip.decompress((GRAPHS / "jit/folding.jsonl.gz").read_bytes()).splitlines()
CASES = {case["name"]: case for case in map(json.loads, LINES)}


@cache
def diagnosis(name):
    return tk.diagnose(tk.load(bytes.fromhex(CASES[name]["graph"])))


def test_no_verdict_is_wrong():
    wrong = {name: "no fault found" if case["error"] else "will fail" for name, case in CASES.items()}
    assert [name for name in CASES if diagnosis(name).verdict == wrong[name]] == []


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("at the limit", "no fault found"),
        ("over the limit", "will fail"),
        ("small from a large input", "will fail"),
        ("small from a large Const", "no fault found"),
        ("constant branch: no kernel", "no fault found"),
        ("constant branch: then cumsum", "will fail"),
        ("beside a constant loop", "may fail"),
        ("beside a branch of an argument", "no fault found"),
        ("drawn: categorical", "will fail"),
        ("drawn: stateless categorical", "will fail"),
        ("drawn: parameterized", "will fail"),
        ("misfit in a branch never taken", "will fail"),
        ("misfit unused, beside a call that fits", "no fault found"),
    ],
)
def test_verdicts(name, verdict):
    assert diagnosis(name).verdict == verdict


def test_each_op_whose_misfit_is_certain_was_tried():
    failing = [name for name, case in CASES.items() if name.startswith("misfit") and case["error"]]
    assert misfits.TRIED - {fault.op.type for name in failing for fault in diagnosis(name).faults} == set()
