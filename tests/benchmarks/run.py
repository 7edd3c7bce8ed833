"""Time tfcompkit beside its peers, print the tables of book/evidence.md, and judge them against the project's goals.

It needs x86-64 Linux, with g++ and chromium on the PATH. The exit status is 1 if a goal is missed.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks import growth, peers, refusals, rewriting, systems, waits
from tests.benchmarks.common import KEPT, PEERS, Bench

PARTS = {
    part.__name__: part
    for part in (
        *(peers.tensorflow, peers.real, systems.systems, peers.readers),
        *(growth.million, growth.worst_cases, growth.commands, growth.memory),
        *(waits.starting, waits.compiling, waits.lessons, waits.browser, waits.executors),
        rewriting.replacements,
        refusals.refusals,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"by default all: {', '.join(PARTS)}")
    for peer, requirement in PEERS.items():
        parser.add_argument(f"--{peer}", metavar="PYTHON", help=f"one that has {requirement} (default: install it)")
    parser.add_argument("--rounds", type=int, default=2, help="how many turns each side has (default: 2)")
    parser.add_argument("--size", type=int, default=100_000, help="in ops; the goals are for the default, 100000")
    parser.add_argument("--inputs", type=Path, default=KEPT / "inputs", metavar="FOLDER", help="where they are kept")
    options = parser.parse_args()
    options.inputs = options.inputs.resolve()
    if unknown := {*options.parts} - {*PARTS}:
        parser.error(f"there is no part {unknown.pop()}")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, Path(scratch))
        for name in options.parts or PARTS:
            print(f"{name}: {PARTS[name].__doc__}\n", flush=True)
            start = time.perf_counter()
            PARTS[name](bench)
            print(f"\nThat took {time.perf_counter() - start:.0f} s.\n")
    print(f"Goals missed: {len(bench.misses)}", *bench.misses, sep="\n  ")
    return int(bool(bench.misses))


if __name__ == "__main__":
    sys.exit(main())
