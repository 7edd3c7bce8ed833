"""Time tfcompkit beside its peers, and judge the figures against the project's goals.

It needs x86-64 Linux, with g++ and chromium on the PATH. The exit status is 1 if a goal is missed.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks import growth, peers, rewriting, waits
from tests.benchmarks.common import Bench
from tests.browser.lab import ROOT

PEERS = ["tensorflow-cpu==2.22.0", "xdsl==0.75.0"]
PARTS = {
    part.__name__: part
    for part in (
        *(peers.tensorflow, peers.readers, growth.million, growth.worst_cases),
        *(waits.starting, waits.browser, waits.executors),
        rewriting.replacements,
    )
}


def installed_peers():
    python = ROOT / ".peers/bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", ROOT / ".peers"], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *PEERS], check=True)
    return python


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"by default all: {', '.join(PARTS)}")
    parser.add_argument("--peers", metavar="PYTHON", help=f"one that has {' and '.join(PEERS)} (default: make .peers)")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := {*arguments.parts} - {*PARTS}:
        parser.error(f"there is no part {unknown.pop()}")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(arguments.peers or installed_peers(), Path(folder), arguments.rounds)
        for name in arguments.parts or PARTS:
            print(f"{name}: {PARTS[name].__doc__}", flush=True)
            PARTS[name](bench)
    print(f"Goals missed: {len(bench.misses)}", *bench.misses, sep="\n  ")
    return int(bool(bench.misses))


if __name__ == "__main__":
    sys.exit(main())
