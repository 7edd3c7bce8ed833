"""The instructor's commands: hand puzzles out, and mark what comes back."""

import math
import os
from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from pathlib import Path

from tfcompkit.commands.command import Answer, Command, add_output, listing, warn
from tfcompkit.explain.why import counted
from tfcompkit.formats import disk
from tfcompkit.ir.errors import InputError


class AssignmentCommand(Command):
    def add_shared_options(self, parser: ArgumentParser) -> None:
        parser.add_argument("assignment", metavar="ASSIGNMENT", help="your notebook or Python file with the puzzles")

    def read(self, options: Namespace) -> Path:
        if not find_spec("nbgrader"):
            raise InputError(f"{self.name} needs nbgrader: install tfcompkit with its extra, as tfcompkit[grading]")
        return Path(options.assignment)


def _output(options: Namespace, suffix: str) -> Path:
    """It is checked before the work, which may be long."""
    path = Path(options.output).expanduser()
    if path.suffix.lower() != suffix.lower():
        raise InputError(f"expected a name that ends in {suffix}", options.output)
    if path.exists() and os.path.exists(options.assignment) and path.samefile(options.assignment):
        raise InputError("this is the assignment itself: expected another name", options.output)
    if os.path.lexists(path) and not options.force:
        raise InputError("this file exists: expected a new name, or --force to replace it", options.output)
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError("cannot write this file: expected a name in a folder that can be written", options.output)
    return path


class Handout(AssignmentCommand):
    about = "copy a lesson or your own puzzles without the solutions"

    def add_options(self, parser: ArgumentParser) -> None:
        add_output(parser, "the copy for students", required=True)

    def answer(self, assignment: Path, options: Namespace) -> Answer:
        from tfcompkit.course.grading.handout import handout

        output = _output(options, ".py" if assignment.suffix == ".py" else ".ipynb")
        made = handout(assignment)
        disk.write(output, made.text.encode())
        warn([] if options.json else made.warnings)
        text = listing(f"Wrote {options.output}, with {counted(len(made.puzzles), 'puzzle')}", made.puzzles)
        return Answer(text, {"output": options.output, "puzzles": made.puzzles, "warnings": made.warnings})


class Grade(AssignmentCommand):
    about = "mark a folder of handed-in notebooks. Their code runs with your rights"

    def add_options(self, parser: ArgumentParser) -> None:
        parser.add_argument("folder", metavar="FOLDER", help="the handed-in files, under any names and at any depth")
        add_output(parser, "the table of marks, a name in .csv", required=True)
        about = "what a puzzle is worth (default 1); 0 leaves it out"
        parser.add_argument("--points", action="append", default=[], metavar="PUZZLE=N", help=about)
        parser.add_argument("--time-limit", type=int, default=30, metavar="SECONDS", help="for each cell (default 30)")

    def answer(self, assignment: Path, options: Namespace) -> Answer:
        from tfcompkit.course.grading.marking import grade

        output = _output(options, ".csv")
        if options.time_limit < 1:
            raise InputError(f"--time-limit is {options.time_limit}: expected at least 1 second")
        table = grade(assignment, Path(options.folder), dict(map(_points, options.points)), options.time_limit)
        _output(options, ".csv")  # one may have been made meanwhile
        disk.write(output, table.to_csv().encode("utf-8-sig", "replace"))  # Excel tells UTF-8 by its mark
        lines = []
        for row in table.rows:
            total = table.total(row)
            lines.append(f"{row.file}: {'not judged, see its notes' if total is None else f'{total:g}'}")
        heading = f"Wrote {options.output}: {counted(len(lines), 'file')}, marked out of {sum(table.worth.values()):g}"
        return Answer(listing(heading, lines), table.to_dict() | {"output": options.output})


def _points(option: str) -> tuple[str, float]:
    name, _, number = option.rpartition("=")
    try:
        points = float(number)
    except ValueError:
        points = math.nan
    if not name or not 0 <= points < math.inf:
        raise InputError(f"--points is {option!r}: expected a puzzle and a number from 0, as in 'lost update=2'")
    return name, points
