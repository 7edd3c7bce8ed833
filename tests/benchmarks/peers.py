"""Beside TensorFlow's C++, protobuf's text_format and xdsl. Each takes turns with us, so a busy spell falls on both."""

import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean

from tests.benchmarks import real_models
from tests.benchmarks.common import check, print_header, print_row, seconds

CASES = [
    ("mlir", "effects", "graph"),
    ("mlir", "effects", "flat"),
    ("mlir", "prune", "graph"),
    ("mlir", "devices", "graph"),
    ("graphdef", "consts", "model"),
    ("graphdef", "consts", "functions"),
    ("hlo", "dataflow", "model"),
    ("hlo", "dataflow", "pipeline"),
    ("hlo", "points-to", "nested"),
]
REAL_CASES = [
    ("mlir", "effects", "densenet/imported.mlir"),
    ("mlir", "effects", "densenet/with_locations.mlir"),
    ("mlir", "effects", "densenet/optimized.mlir"),
    ("graphdef", "consts", "densenet/step.pb"),
    ("hlo", "dataflow", "transformer/lowered.hlo"),
    ("hlo", "dataflow", "transformer/compiled.hlo"),
]
TITLES = {"prune": "Pruning", "consts": "Constants"}
FORMATS = {"mlir": "MLIR", "graphdef": "GraphDef", "hlo": "HLO"}
# Each prints the best of three times for reading the file, and how many nodes or ops it found.
TIMED = """
import sys, time
{}
text, times = open(sys.argv[1]).read(), []
for _ in range(3):
    start = time.perf_counter()
    found = {}
    times.append(time.perf_counter() - start)
print(min(times), {})
"""
OURS = "import tfcompkit as tk"
TEXT_FORMAT = "from google.protobuf import text_format; from tensorflow.core.framework.graph_pb2 import GraphDef"
XDSL = "from xdsl.context import Context; from xdsl.parser import Parser; from xdsl.dialects import builtin, func"
XDSL += "\ndef context(): c = Context(allow_unregistered=True); c.load_dialect(builtin.Builtin); "
XDSL += "c.load_dialect(func.Func); return c"
READERS = {
    "text_format": (
        (TEXT_FORMAT, "text_format.Parse(text, GraphDef())", "len(found.node)"),
        (OURS, "tk.read_graphdef(text)", "len(found.main.nodes)"),
    ),
    "xdsl": (
        (XDSL, "Parser(context(), text).parse_module()", "len([*found.walk()])"),
        (OURS, "tk.load(text)", "len(found.module.walk())"),
    ),
}


def compare(bench, cases, analysis_goals=(0, 0), whole_goals=(0, 0)):
    """A table for cases of (area, command, kind, file). Goals are for each ratio, and for their geometric mean."""
    analysis = []
    whole = []
    print_header("", "Analysis: TensorFlow, tfcompkit", "Ratio", "File to answer", "Ratio")
    for area, command, kind, file in cases:
        label = f"{TITLES.get(command, command.capitalize())}, {FORMATS[area]} `{kind}`"
        case = (area, command, file)
        theirs = [bench.theirs(*case)]
        ours = [bench.ours(*case)]
        check(label, theirs[0]["answer"], ours[0]["answer"])
        for _ in range(bench.rounds - 1):
            theirs.append(bench.theirs(*case))
            ours.append(bench.ours(*case, "--no-answer"))
        analysing = [seconds(runs, "analyse") for runs in (theirs, ours)]
        in_all = [seconds(runs, "parse", "analyse") for runs in (theirs, ours)]
        analysis.append(analysing[0] / analysing[1])
        whole.append(in_all[0] / in_all[1])
        print_row(
            label,
            f"{analysing[0]:.3f} s, {analysing[1]:.3f} s",
            bench.judge(f"{label}, analysis", analysis[-1], at_least=analysis_goals[0]),
            f"{in_all[0]:.2f} s, {in_all[1]:.2f} s",
            bench.judge(f"{label}, file to answer", whole[-1], at_least=whole_goals[0]),
        )
    of_analysis = bench.judge("Analysis, geometric mean", geometric_mean(analysis), at_least=analysis_goals[1])
    of_whole = bench.judge("File to answer, geometric mean", geometric_mean(whole), at_least=whole_goals[1])
    print_row("Geometric mean", "", f"**{of_analysis}**", "", f"**{of_whole}**")


def tensorflow(bench):
    """Analysis, and file to answer, beside TensorFlow's C++."""
    cases = [(area, command, kind, bench.file(area, kind)) for area, command, kind in CASES]
    compare(bench, cases, analysis_goals=(5, 15), whole_goals=(1.2, 2.5))


def real(bench):
    """The same on what TensorFlow and JAX write for two training steps, whose lines repeat much less."""
    folder = bench.folder(Path(real_models.__file__))
    for peer, model in (("tensorflow", "densenet"), ("jax", "transformer")):
        if not (folder / model).exists():
            unfinished = folder / "unfinished"
            unfinished.mkdir(exist_ok=True)
            subprocess.run([bench.python(peer), real_models.__file__, model, unfinished], check=True)
            unfinished.replace(folder / model)
    compare(bench, [(area, command, Path(file).stem, folder / file) for area, command, file in REAL_CASES])


def readers(bench):
    """Reading text, beside the Python libraries that do so."""
    files = bench.file("graphdef", "model", suffix="pbtxt"), bench.file("mlir", "flat", bench.size // 5)
    pythons = bench.python("tensorflow"), bench.python("xdsl")
    print_header("", "Measured")
    for (peer, scripts), file, peers_python, goal in zip(READERS.items(), files, pythons, (5, 30)):
        (theirs, count), (ours, our_count) = (
            map(float, subprocess.check_output([python, "-c", TIMED.format(*script), file]).split())
            for python, script in zip((peers_python, sys.executable), scripts)
        )
        check(f"Reading {file.name}", count, our_count)
        bench.report(f"Reading `{file.name}`, beside `{peer}`", theirs / ours, " times as fast", at_least=goal)
