"""How long a user waits: at the prompt, and in a real browser."""

import os
import subprocess
import sys
import time
from statistics import median

import numpy as np

import tfcompkit as tk
from tests.benchmarks.common import print_header, print_row
from tests.browser.lab import ROOT, running
from tests.programs import pipeline, swap, threaded_ring

# Click, or for "id=value" choose. Wait until the page, with its legend, is redrawn, and then until that is painted.
TOGGLE = """async (root, toggle) => {
    const [id, value] = toggle.split("=");
    const changed = new Promise(resolve => new MutationObserver((_, watcher) => { watcher.disconnect(); resolve(); })
        .observe(root.querySelector(".tfk-legend"), {childList: true}));
    const start = performance.now();
    const control = root.querySelector(`[data-id="${id}"]`);
    if (value) Object.assign(control, {value}).dispatchEvent(new Event("change"));
    else control.click();
    await changed;
    await new Promise(resolve => requestAnimationFrame(() => setTimeout(resolve)));
    return performance.now() - start;
}"""
# By input: the type of the op to select, and for each case the options of `explore` and the controls to use in turn.
OTHER_TOGGLES = {
    ("mlir", "graph", "AssignSubVariableOp"): {
        "An effect": ("", ["effects=none", "effects=unknown"]),
        "An edit and its undo": ("", ["must_execute", "undo"]),
        "A device": ("show='devices'", ["device=TPU:0", "device=TPU:1"]),
        "MustExecute in the Graph view": ("view='graph'", ["must_execute", "must_execute"]),
        "The landmark in the Lanes view": ("view='lanes'", ["effects:before", "effects:today"]),
    },
    ("graphdef", "model", "Reshape"): {"A const input": ("show='consts'", ["const:shape", "const:shape"])},
    ("hlo", "model", "add"): {"A sharding": ("", ["sharding=device 0", "sharding=device 1"])},
    ("hlo", "pipeline", "send"): {"A sharding": ("", ["sharding=device 0", "sharding=device 1"])},
}

IMPORT = "import time; start = time.perf_counter(); import tfcompkit; print(time.perf_counter() - start)"


def timed(*arguments, **environment):
    start, variables = time.perf_counter(), os.environ | {"TFCOMPKIT_QUIET": ""} | environment
    done = subprocess.run([sys.executable, *arguments], env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start, done


def starting(bench):
    """The import, and a small command."""
    print_header("", "Measured")
    bench.report("import tfcompkit", median(float(timed("-c", IMPORT)[1].stdout) for _ in range(7)), " s", at_most=0.3)
    for command, example in (
        ("effects", "mlp_adam.flat"),
        ("consts", "windows.saved_model"),
        ("verify", "tf_send_recv.hlo"),
    ):
        times = [timed("-m", "tfcompkit", command, f"example:{example}")[0] for _ in range(7)]
        bench.report(f"tfcompkit {command} example:{example}", median(times), " s", at_most=0.7)


def compiling(bench):
    """The wait for numba at the first large file, for its reader and its analysis together."""
    print_header("", "Measured")
    for area, analysis, kind in (
        ("mlir", "effects", "graph"),
        ("graphdef", "consts", "model"),
        ("hlo", "dataflow", "model"),
    ):
        script = f"import tfcompkit as tk; tk.{analysis}(tk.load({str(bench.file(area, kind))!r}))"
        cold, warm = (timed("-c", script, NUMBA_CACHE_DIR=str(bench.scratch / area))[0] for _ in range(2))
        bench.report(f"Waiting for numba at the first large file: {analysis}", cold - warm, " s", at_most=3)


def lessons(bench):
    """No lesson should wait for numba."""
    print_header("", "Measured")
    cache = bench.scratch / "lessons"
    tests = ["-m", "pytest", "-q", "-p", "no:cacheprovider", *map(str, sorted((ROOT / "notebooks").glob("*.ipynb")))]
    timed(*tests, NUMBA_CACHE_DIR=str(cache))
    bench.report("Kernels that the lessons compile", len([*cache.rglob("*.nbi")]), at_most=0)


def toggled(lab, root, toggles):
    root.scroll_into_view_if_needed()
    times = []
    for toggle in toggles:
        lab.page.wait_for_timeout(200)
        times.append(root.evaluate(TOGGLE, toggle))
    return f"median of {len(times)}, the slowest {max(times):.0f} ms", median(times)


def browser(bench):
    """Toggle to repaint, in JupyterLab and Chromium."""
    print_header("", "Measured")
    with running(bench.scratch / "lab") as lab:
        lab.open("01_tour.ipynb")
        lab.page.evaluate("jupyterapp.shell.currentWidget.content.activeCellIndex = 1")
        lab.command("notebook:run-cell")
        lab.page.locator(".tfk-canvas .item").first.wait_for()
        toggles = ["attr:device_ordinal:more", "attr:device_ordinal:less", "must_execute", "must_execute"] * 8
        words, figure = toggled(lab, lab.page.locator(".tfk").first, toggles)
        bench.report(f"Toggle to repaint on the tour's graph, {words}", figure, " ms", at_most=100)
        for kind in ("flat", "graph"):
            load = f"tk.load({str(bench.file('mlir', kind))!r})"
            timed("-c", f"import tfcompkit as tk; tk.explore({load})")  # so that the kernels are in the cache
            lab.scratch()
            lab.python(f"import tfcompkit as tk; program = {load}")
            start = time.perf_counter()
            opened = lab.explore("bench = tk.explore(program, view='graph'); bench")
            bench.report(f"Opening `{kind}` once it is loaded", time.perf_counter() - start, " s", at_most=3)
            lab.python(f"bench.select(program.find('AssignSubVariableOp')[{bench.size // 200}])")
            words, figure = toggled(lab, opened.root, ["must_execute"] * 12)
            bench.report(f"Toggle to repaint on `{kind}`, {words}", figure, " ms", at_most=150)
        for (area, kind, op_type), cases in OTHER_TOGGLES.items():
            lab.scratch()
            lab.python(f"import tfcompkit as tk; program = tk.load({str(bench.file(area, kind))!r})")
            lab.python(f"ops = program.find({op_type!r})")
            for label, (options, toggles) in cases.items():
                opened = lab.explore(f"tk.explore(program, select=ops[len(ops) // 2], {options})")
                words, figure = toggled(lab, opened.root, toggles * 6)
                bench.report(f"{label}, to repaint on {area} `{kind}`, {words}", figure, " ms", at_most=150)


def executors(_):
    """These have no peer that runs without GPUs, so their times stand alone."""
    weights, long, ring = [np.eye(16)], pipeline(64, 64), threaded_ring(8)
    cases = {
        "A pipeline of 64 devices and 64 micro-batches, with all values": lambda: tk.run(long, weights),
        "The same, for the verdict alone": lambda: tk.run(long),
        "Every schedule of a token-threaded ring of 8 devices": lambda: tk.search(ring),
        "Every schedule of a ring of 8 devices with no tokens": lambda: tk.search(swap(8), progress=lambda *_: None),
    }
    print_header("", "Measured", "Verdict")
    for label, case in cases.items():
        start = time.perf_counter()
        answer = repr(case()).partition("\n")[0]
        print_row(label, f"{time.perf_counter() - start:.2f} s", answer)
