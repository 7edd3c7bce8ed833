"""Shapes, partitioning, clustering and StableHLO, beside the part of TensorFlow or JAX that has the same job."""

from collections import Counter

import tfcompkit as tk
from tests.benchmarks import their_jobs
from tests.benchmarks.common import check, print_header, print_row, reply, seconds
from tests.conformance import answer
from tests.reference import clusters

REPEATS = 3


def theirs(bench, peer, job, file):
    found = reply(bench.python(peer), "-m", their_jobs.__name__, job, file, str(REPEATS))
    return found["seconds"], found["answer"]


def shapes(bench, size):
    file = bench.file("graphdef", "spread", size)
    their_time, expected = theirs(bench, "tensorflow", "shapes", file)
    our_time, result = their_jobs.best(lambda: tk.shapes(tk.load(file)), REPEATS)
    check("shapes", expected, {name: list(result[name]) for name in expected})
    return their_time, our_time


def partition(bench, size):
    file = bench.file("graphdef", "spread", size)
    their_time, expected = theirs(bench, "tensorflow", "partition", file)
    our_time, result = their_jobs.best(lambda: tk.partition(tk.load(file), devices=4), REPEATS)
    check("partition", expected, answer.partition(None, result))
    return their_time, our_time


def cluster(bench, size):
    file = bench.file("mlir", "replicated", size)
    formed = bench.theirs("mlir", "pass", file, clusters.FORM)
    our_time, program = their_jobs.best(lambda: tk.cluster(tk.load(file), as_tensorflow=True).program, REPEATS)
    texts = [formed["answer"]["text"], tk.to_mlir(program)]
    check("cluster", *map(clusters.spelled_alike(bench.python("tensorflow"), texts).get, texts))
    return seconds([formed], "parse", "analyse"), our_time


def instructions(program):
    """Each by its opcode, its shape and the opcodes of its operands, since the two name and order them differently."""
    return Counter(
        (op.type, program.position(op).shape, *(operand.op.type for operand in op.operands))
        for op in program.ops
        if op.results
    )


def stablehlo(bench, size):
    file = bench.file("mlir", "dense", size)
    their_time, text = theirs(bench, "jax", "stablehlo", file)
    our_time, program = their_jobs.best(lambda: tk.load(file), REPEATS)
    check("StableHLO", instructions(tk.load(text)), instructions(program))
    return their_time, our_time


JOBS = {
    "Shapes, beside TensorFlow's importer": shapes,
    "Placing and partitioning, beside a Session, which also makes kernels": partition,
    "TPU clustering, beside TensorFlow's pass": cluster,
    "Reading StableHLO and lowering it to HLO, beside JAX": stablehlo,
}


def systems(bench):
    """Shapes, partitioning, clustering and StableHLO, from file to answer, at a fifth of the size."""
    size = bench.size // 5
    print_header(f"{size:,} ops", "File to answer: the peer, tfcompkit", "Ratio")
    for label, job in JOBS.items():
        their_time, our_time = job(bench, size)
        print_row(label, f"{their_time:.2f} s, {our_time:.2f} s", f"{their_time / our_time:.2f}")
