"""nbgrader's step that runs a notebook, taught about edits made with the mouse and about cells that never return."""

from typing import Any

from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat.v4 import new_output
from nbgrader.preprocessors import Execute

from tfcompkit.course.grading.assignment import Notebook

MOST_STOPS = 5  # after so many cells were stopped, the rest of the student's are left out
OWN_SECONDS = 600  # for a cell of the instructor's


def is_students(cell: Any) -> bool:
    return "nbgrader" not in cell.metadata


class ExecuteAnswers(Execute):  # type: ignore[misc]
    """nbgrader interrupts a cell at the time limit. If that fails, or the kernel dies, it would give no marks at all;
    here the notebook is run again without that cell."""

    def preprocess(self, notebook: Notebook, resources: Any) -> Any:
        self.timeout_func = lambda cell: self.timeout if is_students(cell) else OWN_SECONDS
        self._stopped: dict[int, str] = {}  # the name of the error, by cell
        while True:
            try:
                return super().preprocess(notebook, resources)
            except (CellTimeoutError, DeadKernelError) as error:
                if not is_students(notebook.cells[self._running]):
                    raise
                self._stopped[self._running] = type(error).__name__

    def preprocess_cell(self, cell: Any, resources: Any, index: int) -> Any:
        if index and is_students(self.nb.cells[index - 1]) and not is_students(cell):
            self._catch_up(resources)
        if index in self._stopped:
            cell.outputs = [_error(self._stopped[index])]
        elif is_students(cell) and sum(stopped < index for stopped in self._stopped) >= MOST_STOPS:
            cell.outputs = [_error("LeftOut")]
        else:
            self._running = index
            self.kc.session.metadata = {**cell.metadata, "cellId": cell.id}  # as JupyterLab does: see view/keeping.py
            super().preprocess_cell(cell, resources, index)
            if any(output.get("ename") == "CellTimeoutError" for output in cell.outputs):
                self._stopped[index] = "CellTimeoutError"
        return cell, resources

    def _catch_up(self, resources: Any) -> None:
        """Students run cells in any order, so one that lacked a name gets another try once all the others have run."""
        for index, cell in enumerate(self.nb.cells):
            if is_students(cell) and any(output.get("ename") == "NameError" for output in cell.outputs):
                self.preprocess_cell(cell, resources, index)


def _error(name: str) -> Any:
    return new_output("error", ename=name, evalue="", traceback=[])
