"""TensorFlow's collectives, against what `tests/reference/make_collectives.py` recorded."""

import gzip
import json
from pathlib import Path

import pytest

import tfcompkit as tk

CASES = json.loads(gzip.decompress((Path(__file__).parents[3] / "corpus/collectives.json.gz").read_bytes()))


def case(name):
    return tk.load(CASES[name]["graph"], fetches=CASES[name]["fetches"])


@pytest.mark.parametrize("name", CASES)
def test_every_schedule_ends_as_in_tensorflow(name):
    program = case(name)
    found = tk.search(program)
    assert found.complete
    for run in (tk.run(program), tk.run(program, seed=1), *found.outcomes):
        assert run.verdict == CASES[name]["verdict"]
        if run.verdict == "runs":
            assert [result.tolist() for result in run.results] == CASES[name]["results"]
