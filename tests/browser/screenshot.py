"""Remake the README's picture: `python -m tests.browser.screenshot`."""

import tempfile
from pathlib import Path

from tests.browser.lab import ROOT, running

CODE = """
g = tk.Builder()
mode, steps = g.arg("mode"), g.variable("steps")
first = g.EnqueueTPUEmbeddingBatch(g.arg("monday"), mode, device_ordinal=0, name="first")
second = g.EnqueueTPUEmbeddingBatch(g.arg("tuesday"), mode, device_ordinal=0, name="second")
step = g.ReadVariableOp(steps, name="step")
count = g.AssignAddVariableOp(steps, 1.0, name="count", after=step)
g.Neg(g.CheckNumerics(g.arg("loss"), name="check"), name="unused")
tk.explore(g.build(first, second, count), select=second)
"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, running(Path(folder)) as lab:
        lab.scale = 1.5
        lab.scratch(width=1340, height=720)
        bench = lab.explore(CODE)
        bench.press("attr:device_ordinal:more")
        bench.press("tab:text")
        bench.root.screenshot(path=ROOT / "book/workbench.png")
