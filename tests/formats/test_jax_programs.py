"""Thirty programs from two releases of JAX give its values, and the same answers as StableHLO and as HLO."""

import gzip
import json
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import tfcompkit as tk
from tfcompkit.systems.execution.values import leaves

CORPUS = Path(__file__).parents[1] / "corpus"
RELEASES = ("0.4.38", "0.12.2")


@cache
def recorded(release):
    return json.loads(gzip.decompress((CORPUS / f"jax_programs.{release}.json.gz").read_bytes()))


def assert_gives_what_jax_gave(program, record):
    results = [result for result in leaves(tk.run(program, record["inputs"]).whole()) if result is not None]
    for ours, theirs in zip(results, record["results"], strict=True):
        if ours.dtype.kind in "biu":
            assert ours.tolist() == theirs
        else:
            numbers = np.stack([ours.real, ours.imag], -1) if ours.dtype.kind == "c" else ours
            np.testing.assert_allclose(numbers.astype(float), np.array(theirs), rtol=2e-4, atol=2e-5, strict=True)


def answers(program):
    """The two texts name their ops differently, so only the kinds are compared."""
    faults = Counter((row["severity"], row["kind"]) for row in tk.verify(program).rows())
    edges = Counter((edge.before.type, edge.after.type) for edge in tk.ordering(program).edges)
    return faults, edges, tk.hangs(program).verdict


@pytest.mark.parametrize("name", recorded(RELEASES[0]))
@pytest.mark.parametrize("release", RELEASES)
def test_stablehlo_agrees_with_jax_and_with_its_hlo(release, name):
    record = recorded(release)[name]
    program = tk.load(record["stablehlo"])
    assert_gives_what_jax_gave(program, record)
    assert answers(program) == answers(tk.load(record["hlo"]))
    assert tk.hangs(program).verdict in ("cannot hang", "cannot deadlock")


@pytest.mark.parametrize("name", ["expert_routing", "linear_systems", "hardware_bits", "dilated_convolution"])
@pytest.mark.parametrize("release", RELEASES)
def test_a_compiled_module_gives_what_jax_gave(release, name):
    record = recorded(release)[name]
    assert_gives_what_jax_gave(tk.load(record["compiled"]), record)


def test_a_routine_whose_options_are_not_printed_gives_no_value():
    record = recorded("0.4.38")["gaussian_process"]
    assert "leaves out its option uplo" in repr(tk.run(tk.load(record["hlo"]), record["inputs"]))
