"""From a folder of handed-in files to marks, by way of an nbgrader course in a temporary folder.

nbgrader gets each notebook's code between cells of ours: the first calls the referee in, and the last ones are a test
for each puzzle. So a notebook needs none of nbgrader's metadata, and what it has of that is ignored.
"""

import logging
import os
import re
import shutil
import sysconfig
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import nbformat
from nbformat.v4 import new_code_cell, new_notebook
from nbgrader.api import Gradebook
from nbgrader.converters import Autograde, GenerateAssignment, NbGraderException
from nbgrader.coursedir import CourseDirectory
from nbgrader.preprocessors import LimitOutput, SaveAutoGrades
from tqdm import tqdm
from traitlets.config import Config

from tfcompkit.course.grading.assignment import Notebook, puzzles_in, read_assignment, read_notebook
from tfcompkit.course.grading.execution import ExecuteAnswers, is_students
from tfcompkit.course.grading.table import Row, Table
from tfcompkit.explain.why import listed
from tfcompkit.ir.errors import InputError, one_of

NAME = "puzzles"  # of nbgrader's assignment, and of its one notebook
REFEREE = "from tfcompkit.course.grading import referee\nreferee."
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
TROUBLES = {
    "CellTimeoutError": "passed the time limit",
    "DeadKernelError": "ended the kernel",
    "LeftOut": "left out, after too many were stopped",
}
SILENT = logging.Logger("nbgrader", logging.CRITICAL + 1)  # what goes wrong is in the table


def grade(assignment: Path, folder: Path, points: Mapping[str, float], seconds: int) -> Table:
    """A puzzle is worth one point unless `points` says otherwise. Each cell may take `seconds`."""
    files = handed_in(folder, assignment)
    notebook = read_assignment(assignment)
    puzzles = puzzles_in(notebook, assignment)
    for name in points:
        one_of(name, puzzles, "a puzzle of this assignment")
    worth = {name: points.get(name, 1) for name in puzzles if points.get(name) != 0}
    if not worth:
        raise InputError(
            'there is nothing to mark: expected a line such as lost = tk.puzzle("lost update")', str(assignment)
        )
    own = None if all(puzzles[name].name for name in worth) else str(assignment.resolve())
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as root:
        course = Course(Path(root), own, worth, seconds)
        course.set_up(list(_files_named_in(notebook, assignment)))
        progress = tqdm(files, "Grading", unit="file", leave=False, disable=None)
        rows = [course.mark(file, file.relative_to(folder).as_posix(), f"s{n}") for n, file in enumerate(progress)]
    return Table(worth, rows)


def handed_in(folder: Path, assignment: Path) -> list[Path]:
    """The files at any depth, but for the hidden ones that Jupyter and macOS leave."""
    if not folder.is_dir():
        raise InputError("this is not a folder: expected one with the handed-in notebooks, unpacked", str(folder))
    files = [file for file in sorted(folder.rglob("*")) if file.is_file() and file.resolve() != assignment.resolve()]
    files = [file for file in files if not any(part.startswith(".") for part in file.relative_to(folder).parts)]
    if not files:
        raise InputError("this folder is empty: expected the handed-in notebooks", str(folder))
    return files


def _files_named_in(notebook: Notebook, assignment: Path) -> Iterator[Path]:
    """The files beside the assignment that its code names, such as a model to load or a module to import."""
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    for path in assignment.parent.iterdir():
        name = re.escape(path.name)
        mention = rf"(import|from) {re.escape(path.stem)}\b" if path.suffix == ".py" else rf"['\"]{name}['\"/]"
        if path.suffix != ".ipynb" and re.search(mention, code):
            yield path


def _own_cell(call: str, grade_id: str, **marking: object) -> Any:
    about = {"schema_version": 3, "grade_id": grade_id, "locked": True, "solution": False, "grade": bool(marking)}
    return new_code_cell(REFEREE + call, metadata={"nbgrader": about | marking})


def _students_cell(cell: Any) -> Any:
    """Only its code and its workbenches' edits. Text becomes an empty cell, so that cells keep their numbers."""
    edits = cell.metadata.get("tfcompkit", {})
    return new_code_cell(cell.source if cell.cell_type == "code" else "", metadata={"tfcompkit": edits})


def _error_in(cell: Any) -> Any:
    """The last, since a time limit is noted after the interruption that it causes."""
    return next((output for output in reversed(cell.outputs) if output.output_type == "error"), None)


def _raised(error: Any) -> str:
    """The message of a syntax error is left out, since it names a temporary file."""
    is_telling = error.evalue and error.ename not in ("SyntaxError", "IndentationError")
    return f"raised {error.ename}: {error.evalue}" if is_telling else f"raised {error.ename}"


def _troubles(notebook: Notebook) -> list[str]:
    numbers: dict[str, list[str]] = {}
    for number, cell in enumerate(notebook.cells):
        if is_students(cell) and cell.source and (error := _error_in(cell)):
            numbers.setdefault(TROUBLES.get(error.ename) or _raised(error), []).append(str(number))
    return [f"{'cells' if len(cells) > 1 else 'cell'} {listed(cells)}: {trouble}" for trouble, cells in numbers.items()]


class Course:
    """nbgrader's folders and gradebook, for one assignment."""

    def __init__(self, root: Path, assignment: str | None, worth: Mapping[str, float], seconds: int) -> None:
        self.root = root
        self.directory = CourseDirectory(root=str(root), assignment_id=NAME)
        self.puzzles = {f"puzzle{number}": name for number, name in enumerate(worth)}  # by the id of the test
        self.first = _own_cell(f"begin({assignment!r}, {list(worth)!r})", "begin")
        self.tests = [
            _own_cell(f"require_solved({name!r})", test, points=worth[name]) for test, name in self.puzzles.items()
        ]
        self.config = Config()
        self.config.Execute.timeout = seconds
        self.config.Execute.shutdown_kernel = "immediate"
        self.config.KernelManager.transport_encryption = "auto"
        self.config.Autograde.autograde_preprocessors = [ExecuteAnswers, LimitOutput, SaveAutoGrades]

    def _write(self, folder: Path, cells: list[Any]) -> None:
        folder.mkdir(parents=True)
        notebook = new_notebook(cells=[self.first, *cells, *self.tests], metadata={"kernelspec": KERNEL})
        nbformat.write(notebook, folder / f"{NAME}.ipynb")

    def set_up(self, files: list[Path]) -> None:
        """nbgrader gives each student's notebook a copy of the `files`."""
        source = self.root / "source" / NAME
        self._write(source, [])
        for path in files:
            copy = shutil.copytree if path.is_dir() else shutil.copy
            copy(path, source / path.name)
        os.environ["PATH"] += os.pathsep + sysconfig.get_path("scripts")  # nbgrader calls the command alembic
        GenerateAssignment(self.directory, log=SILENT).start()

    def mark(self, file: Path, label: str, student: str) -> Row:
        try:
            cells = [_students_cell(cell) for cell in read_notebook(file).cells]
        except InputError as error:
            return Row(label, {}, [error.message])
        self._write(self.root / "submitted" / student / NAME, cells)
        self.directory.student_id = student
        try:
            with warnings.catch_warnings(action="ignore"):  # of nbgrader's use of its database
                Autograde(self.directory, config=self.config, log=SILENT).start()
        except NbGraderException:
            return Row(label, {}, ["nbgrader could not run this notebook"])
        return self._row(label, student)

    def _row(self, label: str, student: str) -> Row:
        notebook = read_notebook(self.root / "autograded" / student / NAME / f"{NAME}.ipynb")
        if error := _error_in(notebook.cells[0]):
            raise InputError(f"the puzzles cannot be set up in Jupyter's python3 kernel: {error.ename}: {error.evalue}")
        row = Row(label, {}, _troubles(notebook))
        with Gradebook(self.directory.db_url) as gradebook:
            for (test, name), cell in zip(self.puzzles.items(), notebook.cells[-len(self.tests) :]):
                error = _error_in(cell)
                if error:
                    row.notes.append(f"{name}: {error.evalue}")
                if not error or error.ename == "Unsolved":
                    row.marks[name] = gradebook.find_grade(test, NAME, NAME, student).score
        return row
