"""The instructor's notebook or Python file, and the puzzles that it sets."""

import io
import sys
import warnings
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import nbformat
from IPython.core.inputtransformer2 import TransformerManager
from IPython.core.interactiveshell import InteractiveShell
from nbformat.v4 import new_code_cell, new_notebook

from tfcompkit.course.puzzles.puzzle import Puzzle
from tfcompkit.formats import disk
from tfcompkit.ir.errors import InputError

Notebook = Any  # nbformat's tree of dicts


def read_notebook(path: Path) -> Notebook:
    text = disk.decoded(disk.read(path, str(path)))
    try:
        with warnings.catch_warnings(action="ignore"):  # about cells with no id
            notebook = nbformat.convert(nbformat.reader.reads(text), 4)
        notebook = nbformat.v4.to_notebook(notebook)
        for cell in notebook.cells:
            (cell.cell_type + cell.source).encode()  # both are there, and are text
            cell.metadata = dict(cell.get("metadata", {}))
        return notebook
    except Exception:  # nbformat fails in many ways on JSON of another shape
        raise InputError("this is not a notebook, or it is damaged", str(path)) from None


def read_assignment(path: Path) -> Notebook:
    """A Python file is taken as a notebook of one cell."""
    if path.suffix == ".py":
        return new_notebook(cells=[new_code_cell(disk.decoded(disk.read(path, str(path))))])
    return read_notebook(path)


def as_python(source: str) -> str:
    """With calls in place of IPython's magics."""
    return TransformerManager().transform_cell(source)  # type: ignore[no-untyped-call]


@contextmanager
def _beside(path: Path) -> Iterator[None]:
    folder = str(path.resolve().parent)
    if folder not in sys.path:
        sys.path.append(folder)  # for good, since a judge may import late
    with chdir(folder), redirect_stdout(io.StringIO()):
        yield


def puzzles_in(notebook: Notebook, path: Path, *, allow_errors: bool = False) -> dict[str, Puzzle]:
    """Run it, and gather the puzzles that its variables hold. One that is not the course's has its variable's name."""
    variables: dict[str, Any] = {"__name__": "__main__", "get_ipython": InteractiveShell.instance, "display": print}
    names: dict[Puzzle, str] = {}
    with _beside(path):
        for number, cell in enumerate(notebook.cells, 1):
            try:
                if cell.cell_type == "code":
                    exec(compile(as_python(cell.source), f"cell {number}", "exec", dont_inherit=True), variables)
            except (Exception, SystemExit) as error:
                if not allow_errors and "raises-exception" not in cell.metadata.get("tags", ()):
                    cause = f"cell {number} raised {type(error).__name__}: {error}"
                    raise InputError(f"{cause}: expected an assignment that runs", str(path)) from None
            for variable, value in variables.items():
                if isinstance(value, Puzzle):
                    names.setdefault(value, value.name or variable)
    found: dict[str, Puzzle] = {}
    for puzzle, name in names.items():
        if found.setdefault(name, puzzle).goal != puzzle.goal:
            raise InputError(f"two puzzles are called {name}: expected a variable for each", str(path))
    return found
