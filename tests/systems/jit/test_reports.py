"""Verdicts on programs written from public bug reports, recorded by tests/reference/jit_reports.py."""

import json

import pytest

import tfcompkit as tk
from tests.programs import GRAPHS

FOLDER = GRAPHS / "jit_reports"
COMPILES = json.loads((FOLDER / "answers.json").read_text())


@pytest.mark.parametrize("name", COMPILES)
def test_the_verdict_is_tensorflows(name):
    verdict = tk.diagnose(tk.load(FOLDER / f"{name}.pb.gz")).verdict
    if COMPILES[name]:
        assert verdict == "no fault found"
    elif name == "mask_to_predicted_length":
        assert verdict != "no fault found"
    else:
        assert verdict == "will fail"
