"""Inputs, and timed runs of the two programs that give answers in one form."""

import json
import math
import os
import subprocess
import sys
import zlib
from pathlib import Path

from tests.benchmarks import programs
from tests.browser.lab import ROOT

KEPT = ROOT / ".peers"
PEERS = {"tensorflow": "tensorflow-cpu==2.22.0", "jax": "jax==0.12.2", "xdsl": "xdsl==0.75.0"}


class Bench:
    def __init__(self, options, scratch):
        self.options = options
        self.size = options.size
        self.rounds = options.rounds
        self.scratch = scratch
        self.misses = []

    def python(self, peer):
        """The one that was given for a peer, or else one into which it is now installed."""
        if not getattr(self.options, peer):
            python = KEPT / peer / "bin/python"
            subprocess.run([sys.executable, "-m", "venv", KEPT / peer], check=True)
            subprocess.run([python, "-m", "pip", "install", "--quiet", PEERS[peer]], check=True)
            setattr(self.options, peer, python)
        return getattr(self.options, peer)

    def folder(self, generator):
        """Where the inputs that a script makes are kept, until it changes."""
        folder = self.options.inputs / f"{zlib.crc32(generator.read_bytes()):08x}"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def file(self, area, kind, size=None, suffix=None):
        """A generated input."""
        size = size or self.size
        is_ours = kind in programs.KINDS
        generator = Path(programs.__file__) if is_ours else ROOT / "tests/reference" / area / "generate.py"
        path = self.folder(generator) / f"{kind}_{size}.{suffix or ('pb' if area == 'graphdef' else area)}"
        if not path.exists():
            unfinished = path.with_stem("unfinished")
            if is_ours:
                programs.KINDS[kind](size, unfinished)
            else:
                subprocess.run([sys.executable, generator, "large", kind, str(size), unfinished], check=True)
            unfinished.replace(path)
        return path

    def ours(self, area, command, file, *options):
        answer = ROOT / "tests/conformance/answer.py"
        return reply(sys.executable, answer, area, command, "--time", *options, file)

    def theirs(self, area, command, file, *options):
        ref = ROOT / "tests/reference" / area / "ref"
        return reply(self.python("tensorflow"), ref, command, "--time", *options, file)

    def judge(self, label, figure, unit="", at_least=0, at_most=math.inf):
        """Hold a figure against its goal, and give it as a table has it."""
        if not at_least <= figure <= at_most:
            goal = f"at least {at_least:g}" if at_least else f"at most {at_most:g}"
            self.misses.append(f"{label}: {figure:.3g}{unit} ({goal}{unit})")
        return f"{figure:.3g}{unit}"

    def report(self, label, figure, unit="", **goal):
        """A row of a table of single figures."""
        print_row(label, self.judge(label, figure, unit, **goal))


def print_row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def print_header(*cells):
    print_row(*cells)
    print("|" + "---|" * len(cells))


def reply(*command):
    quiet = {"TFCOMPKIT_QUIET": "1", "TF_CPP_MIN_LOG_LEVEL": "3"}
    found = json.loads(subprocess.check_output(command, env=os.environ | quiet, cwd=ROOT))
    if "error" in found:
        sys.exit(f"{found['file']}: {found['error']}")
    return found


def seconds(replies, *parts):
    return min(sum(found["seconds"][part] for part in parts) for found in replies)


def check(label, theirs, ours):
    if not ours or theirs != ours:
        sys.exit(f"{label}: the answers differ, so the times mean nothing.")
