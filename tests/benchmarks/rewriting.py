"""How quickly a pass on the public interface runs."""

import time
from dataclasses import replace

import tfcompkit as tk
from tests.benchmarks.common import print_header
from tests.course.lesson_code import cse

COUNT = 10_000


def two_chains(form):
    """The second repeats the first, so each of its ops is replaced."""
    builder = tk.HloBuilder() if form == "hlo" else tk.Builder()
    ends = [builder.parameter("f32[4]") if form == "hlo" else builder.arg("x")] * 2
    for _ in range(COUNT):
        ends = [builder.op("tanh" if form == "hlo" else "Tanh", end) for end in ends]
    return builder.build(builder.tuple(*ends)) if form == "hlo" else builder.build(*ends, form=form)


def seconds(form):
    program, times = two_chains(form), []
    for _ in range(3):
        program.structure.cache.clear()
        start = time.process_time()
        merged = cse(replace(program))
        times.append(time.process_time() - start)
        assert len(program.ops) - len(merged.ops) == COUNT
    return min(times)


FORMS = ("flat", "island", "graph", "hlo")


def replacements(bench):
    """The lesson's CSE, where it makes 10,000 replacements."""
    print_header("", "Measured")
    for form in FORMS:
        bench.report(f"CSE of {2 * COUNT:,} ops, {form}", seconds(form), " s", at_most=1.5)
