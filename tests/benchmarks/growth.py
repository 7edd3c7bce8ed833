"""How time and memory grow with the input."""

import gc
import io
import sys
import time
import tracemalloc
from contextlib import redirect_stderr
from unittest.mock import patch

from tests.benchmarks.common import print_header, print_row, seconds
from tests.benchmarks.peers import FORMATS
from tfcompkit import cli
from tfcompkit.commands import commands as all_commands
from tfcompkit.ir import kernel

LARGEST = [("mlir", "effects", "graph"), ("graphdef", "consts", "model"), ("hlo", "dataflow", "model")]
# The smaller of two sizes. The answers for `barriers` and `rotate` grow with the square of it.
WORST = [
    ("mlir", "effects", "barriers", 12_000),
    ("mlir", "effects", "sends", 32_000),
    ("mlir", "effects", "reads", 32_000),
    ("mlir", "effects", "calls", 32_000),
    ("mlir", "devices", "loops", 32_000),
    ("graphdef", "consts", "chain", 32_000),
    ("graphdef", "consts", "diamond", 2_000),
    ("hlo", "dataflow", "rotate", 500),
]
# By input: the commands that are run on it. OUT stands for a file to write.
COMMANDS = {
    ("mlir", "graph"): ["effects", "prune", "devices", "races", "run", "report", "draw -o OUT.svg"],
    ("mlir", "reads"): ["races", "run", "run --variables 1 --compute control"],
    ("mlir", "updates"): ["races", "run --variables 1"],
    ("mlir", "replicated"): ["cluster"],
    ("graphdef", "model"): ["consts", "shapes", "diagnose", "bridge", "convert -o OUT.mlir"],
    ("graphdef", "functions"): ["shapes", "diagnose"],
    ("graphdef", "spread"): ["shapes", "place", "partition"],
    ("hlo", "model"): ["verify", "dataflow", "buffers", "prune", "domains", "report"],
    ("hlo", "pipeline"): ["ordering", "layouts", "hangs"],
    ("hlo", "reductions"): ["collectives", "hangs", "run"],
    ("hlo", "dump"): ["modules", "origins"],
}
WITHOUT_A_PROGRAM = {"handout", "grade"}
STEP = 4
NOISE = 1.5


def million(bench):
    """Ten times the size, and peak memory beside TensorFlow's. Answers are compared in the part `tensorflow` only."""
    size = bench.size
    print_header(
        f"{10 * size:,} ops", "Load and analyse", f"Times that of {size:,}", "Peak memory: TensorFlow, tfcompkit"
    )
    for area, command, kind in LARGEST:
        file = bench.file(area, kind, 10 * size)
        small = bench.ours(area, command, bench.file(area, kind), "--no-answer")
        ours = bench.ours(area, command, file, "--no-answer")
        theirs = bench.theirs(area, command, file, "--repeats", "1")
        taken = seconds([ours], "parse", "analyse")
        growth = bench.judge(f"{area}, tenfold", taken / seconds([small], "parse", "analyse"), at_most=12)
        bench.judge(f"{area}, share of TensorFlow's memory", ours["peak_mb"] / theirs["peak_mb"], at_most=0.5)
        print_row(FORMATS[area], f"{taken:.1f} s", growth, f"{theirs['peak_mb']:,} MB, {ours['peak_mb']:,} MB")


def print_growth(bench, label, size, times, work):
    """Growth of the time, over that of the input plus the answer. 1 is linear, and 4 quadratic."""
    growth = bench.judge(f"growth of {label}", times[1] / times[0] / (work[1] / work[0]), at_most=NOISE)
    print_row(label, f"{size:,} and {STEP * size:,}", f"{times[0]:.3f} s, {times[1]:.3f} s", growth)


def worst_cases(bench):
    """Growth on programs that are made to be hard: 1 is linear, and 4 quadratic."""
    print_header("", "Sizes", "Load and analyse", "Growth")
    for area, command, kind, size in WORST:
        files = [bench.file(area, kind, n) for n in (size, STEP * size)]
        # The reference's form has a further analysis for each function, which is no part of what is timed.
        options = ["--no-answer"] if kind == "diamond" else []
        runs = [bench.ours(area, command, file, *options) for file in files]
        work = [file.stat().st_size + len(str(run["answer"])) for file, run in zip(files, runs)]
        times = [seconds([run], "parse", "analyse") for run in runs]
        print_growth(bench, f"`{command}` on `{kind}`", size, times, work)


def command_time(bench, words, file):
    """Processor time from the file to all that the command prints or writes."""
    name, *rest = words.replace("OUT", str(bench.scratch / "out")).split()
    options = cli.parsers()[""].parse_args([name, str(file), *rest])
    options.force = True
    command = all_commands()[name]
    gc.collect()
    start = time.process_time()
    with redirect_stderr(io.StringIO()):
        command.answer(command.read(options), options)
    return time.process_time() - start


def commands(bench):
    """Growth of every command, from a twentieth of the size: 1 is linear, and 4 quadratic."""
    listed = {words.split()[0] for lines in COMMANDS.values() for words in lines}
    if missing := all_commands().keys() - listed - WITHOUT_A_PROGRAM:
        sys.exit(f"COMMANDS has no input for {', '.join(sorted(missing))}.")
    sizes = [bench.size // 20, STEP * (bench.size // 20)]
    print_header("", "Ops", "Processor time", "Growth")
    with patch.object(kernel, "COMPILE_FROM", 0):  # or the larger input alone would have compiled kernels
        for (area, kind), lines in COMMANDS.items():
            files = [bench.file(area, kind, size) for size in sizes]
            for words in lines:
                command_time(bench, words, bench.file(area, kind, 100))  # for its imports and kernels
                times = [min(command_time(bench, words, file) for _ in range(bench.rounds)) for file in files]
                print_growth(bench, f"`{words.partition(' -o')[0]}`, {FORMATS[area]} `{kind}`", sizes[0], times, sizes)


def peak_memory(bench, words, file):
    tracemalloc.start()
    command_time(bench, words, file)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 2**20


def memory(bench):
    """Growth of the memory for `races`, which asks of many pairs if a path joins them: 1 is linear, and 4 quadratic."""
    sizes = [bench.size // 20, STEP * (bench.size // 20)]
    print_header("", "Ops", "Peak memory", "Growth")
    with patch.object(kernel, "COMPILE_FROM", 0):
        for kind in ("graph", "updates"):
            command_time(bench, "races", bench.file("mlir", kind, 100))
            small, large = (peak_memory(bench, "races", bench.file("mlir", kind, size)) for size in sizes)
            growth = bench.judge(f"growth of memory for `races` on `{kind}`", large / small / STEP, at_most=1.2)
            peaks = f"{small:.0f} MB, {large:.0f} MB"
            print_row(f"`races` on `{kind}`", f"{sizes[0]:,} and {sizes[1]:,}", peaks, growth)
