"""What is shown while slow work goes on."""

import pytest

from tfcompkit.ir import progress


@pytest.mark.parametrize(
    ("delay", "quiet", "wanted", "is_shown"),
    [(0, "", True, True), (10**6, "", True, False), (0, "1", True, False), (0, "", False, False)],
)
def test_only_slow_work_is_counted_and_only_on_standard_error(delay, quiet, wanted, is_shown, monkeypatch, capsys):
    monkeypatch.setenv(progress.QUIET, quiet)
    monkeypatch.setattr(progress, "DELAY", delay)
    with progress.counter("Counting", "sheep", wanted) as bar:
        bar.update()
    out, err = capsys.readouterr()
    assert (out, "Counting" in err) == ("", is_shown)
