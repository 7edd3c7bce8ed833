"""Every op that the executors know gives what TensorFlow 2.22, XLA or JAX gave, and fails where they failed."""

import re
from collections import defaultdict
from functools import cache, lru_cache

import ml_dtypes
import numpy as np
import pytest

import tfcompkit as tk
from tests import recorded_values
from tests.recorded_values import unpacked
from tfcompkit.systems.execution.hlo.evaluator import NESTING, PLUMBING
from tfcompkit.systems.execution.ops.hlo import table as hlo_table
from tfcompkit.systems.execution.ops.tf import table as tf_table
from tfcompkit.systems.execution.tf import evaluator, state
from tfcompkit.systems.execution.values import Skipped, leaves

# Libraries approximate these, or round on the way, so the last digits are theirs. All other results must be exact.
APPROXIMATE = """Cos Erf Exp Log Log1p Pow Rsqrt Sigmoid Sin Softmax Sqrt Tan Tanh acos acosh all-reduce asin asinh
    atan2 atanh cbrt cosh cosine dot erf exponential exponential-minus-one log log-plus-one logistic power rsqrt sine
    sinh tan tanh"""


@cache
def cases_by_op():
    found = defaultdict(list)
    for case in recorded_values.read("tensorflow") + recorded_values.read("xla") + recorded_values.read("jax"):
        found[case["op"]].append(case)
    return found


@lru_cache(1)
def loaded(text):
    return tk.load(text)


def outcome(case):
    """The results of a run, or None if it fails."""
    given = [array.astype(str) if array.dtype == object else array for array in map(unpacked, case["inputs"])]
    inputs = {f"x{k}": array for k, array in enumerate(given)}
    try:
        run = tk.run(loaded(case["program"]), inputs, fetches=case.get("fetches"))
    except tk.InputError:
        return None
    assert run.verdict in ("runs", "fails", "invalid")
    return [*leaves(tuple(run.results))] if run.verdict == "runs" else None


def matches(ours, theirs, op):
    """For each element, whether it is the same. A zero has a sign, and all NaNs are alike."""
    if ours.dtype.kind == "c":
        scale = 1 if op == "Log1p" else abs(theirs)  # TensorFlow adds the 1 first, and loses digits near 0
        is_near = abs(ours - theirs) <= 16 * np.finfo(ours.dtype).eps * scale + 1e-37
        return is_near | (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    if "float" not in ours.dtype.name:
        return ours == theirs
    limits, ours, theirs = ml_dtypes.finfo(ours.dtype), ours.astype(float), theirs.astype(float)
    if limits.nexp >= 8:  # whether a subnormal number is kept depends on the machine's instructions
        ours, theirs = (np.where(abs(x) < float(limits.smallest_normal), x * 0, x) for x in (ours, theirs))
    same = (ours == theirs) & (np.signbit(ours) == np.signbit(theirs)) | (np.isnan(ours) & np.isnan(theirs))
    if op not in APPROXIMATE.split():
        return same
    error = float(limits.eps) * 4 * abs(theirs) + float(limits.smallest_normal)
    return same | (np.isfinite(theirs) & (abs(ours - theirs) <= error))


def is_right(case, results):
    """Where the ways of running a case differ, each element may be that of any."""
    answers = [[*map(unpacked, answer)] for answer in case["answers"] if answer is not None]
    if results is None:
        return not answers
    if any(isinstance(result, Skipped) for result in results):
        return case.get("is_open", False)
    if not answers or len(results) != len(answers[0]):
        return False
    for ours, *theirs in zip(map(np.asarray, results), *answers):
        if (ours.dtype, ours.shape) != (theirs[0].dtype, theirs[0].shape):
            return False
        if tolerance := case.get("tolerance"):
            if not np.allclose(ours, theirs[0], tolerance, tolerance, equal_nan=True):
                return False
            continue
        with np.errstate(all="ignore"):
            if not np.any([matches(ours, one, case["op"]) for one in theirs], axis=0).all():
                return False
    return True


@pytest.mark.parametrize("op", cases_by_op())
def test_an_op_gives_what_was_recorded(op):
    assert [case for case in cases_by_op()[op] if not is_right(case, outcome(case))] == []


def test_every_op_that_an_executor_knows_has_a_recorded_value():
    known = {*tf_table.SEMANTICS, *state.UPDATES, *state.READS, *evaluator.HANDING_ON, *evaluator.DOING_NOTHING}
    known |= {*hlo_table.SEMANTICS, *hlo_table.IMPLEMENTED} - {"collective-broadcast"}  # which XLA runs on GPUs only
    answered = [case for cases in cases_by_op().values() for case in cases if case["answers"] != [None]]
    known.remove("custom-call")  # which is recorded under each of its targets
    assert known - {case["op"] for case in answered} == set()
    opcodes = {opcode for case in answered for opcode in re.findall(r"([\w-]+)\(", case["program"])}
    assert {*PLUMBING, *NESTING} - opcodes == set()
