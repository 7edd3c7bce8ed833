"""Settings for the whole run, notebooks included."""

import pytest

from tfcompkit.ir import kernel


def pytest_collectstart(collector):
    # A picture's coordinates depend on the installed fonts, so nbval compares the text beside it.
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += ("text/html", "image/svg+xml")


@pytest.fixture(params=["python", "compiled"])
def either_mode(request, monkeypatch):
    """Run every kernel as plain Python, and then through numba."""
    monkeypatch.setattr(kernel, "COMPILE_FROM", 0 if request.param == "compiled" else 2**62)
