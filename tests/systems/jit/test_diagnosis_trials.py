"""Diagnosis beside what TensorFlow 2.22 did with late values. tests/reference/jit_trials.py records the trials."""

import gzip
import json
from functools import cache

import pytest

import tfcompkit as tk
from tests.programs import GRAPHS
from tfcompkit.systems.jit import elements, xla_kernels

LINES = gzip.decompress((GRAPHS / "jit/trials.jsonl.gz").read_bytes()).splitlines()
TRIALS = {case["name"]: case for case in map(json.loads, LINES)}


@cache
def diagnosis(name):
    return tk.diagnose(tk.load(bytes.fromhex(TRIALS[name]["graph"])))


def verdict(name):
    return diagnosis(name).verdict


def test_nothing_that_compiles_is_said_to_fail():
    compiling = [name for name, case in TRIALS.items() if not case["error"]]
    assert len(compiling) > 300
    assert [name for name in compiling if verdict(name) == "will fail"] == []


def test_no_failure_is_called_fine():
    failing = [name for name, case in TRIALS.items() if case["error"]]
    assert [name for name in failing if verdict(name) == "no fault found"] == []


def test_the_table_of_kernels_is_what_was_tried():
    kernels = [name for name in TRIALS if ":" in name]
    assert {f"tf.{name.split(':')[0].split()[0]}" for name in kernels} == xla_kernels.TRIED
    expected = {name: "will fail" if TRIALS[name]["error"] else "no fault found" for name in kernels}
    expected |= {f"{op}: paddings is bounded": "may fail" for op in ("Pad", "PadV2")}
    assert {name: verdict(name) for name in kernels} == expected


def test_each_op_that_is_sure_to_hand_lateness_on_was_tried():
    failing = [name for name, case in TRIALS.items() if ">" in name and case["error"]]
    faults = [fault for name in failing for fault in diagnosis(name).faults]
    tried = {thing.type for fault in faults for thing in fault.why().path[1:-1]}
    groups = ("ELEMENTWISE", "REDUCING", "SCANNING", "REARRANGING", "PICKING", "JOINING", "CHOOSING")
    assert {op for group in groups for op in getattr(elements, group)} - tried == set()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("rows_and_their_gradient", "no fault found"),
        ("partition_and_stitch", "may fail"),
        ("random last > range", "may fail"),
        ("largest unique > fill as it is", "may fail"),
        ("shuffle of one > range", "may fail"),
        ("random > unused result", "no fault found"),
        ("folded stateless > range", "may fail"),
    ],
)
def test_programs_that_compile_though_a_needed_input_looks_late(name, expected):
    assert (TRIALS[name]["error"], verdict(name)) == (None, expected)


def test_a_known_range_of_a_partly_random_vector():
    g = tk.Builder()
    vector = g.ConcatV2([g.constant([2, 3]), g.RandomUniformInt([2], 1, 4)], 0)
    verdicts = []
    for begin in (0, 2):
        dims = g.StridedSlice(vector, [begin], [begin + 2], [1])
        verdicts.append(tk.diagnose(g.build(g.Fill(dims, 0.0))).verdict)
    assert verdicts == ["may fail", "will fail"]
