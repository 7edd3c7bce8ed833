"""A control that takes a file from the browser, and shows its report and its workbench."""

from collections.abc import Sequence
from typing import Any

import anywidget
import ipywidgets
import traitlets

from tfcompkit.course.report import report
from tfcompkit.formats.modules import modules
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.program import Program
from tfcompkit.view import static
from tfcompkit.view.keeping import Keeper, running_cell
from tfcompkit.view.messages import Parts
from tfcompkit.view.svg import escaped
from tfcompkit.view.workbench import Workbench, exploration_of

PROMPT = "MLIR, a GraphDef, a saved_model.pb or HLO. The file goes to this notebook's kernel and nowhere else."
MOST_BYTES = 256 * 10**6
REFUSALS = {
    "size": f"an upload may have {MOST_BYTES // 10**6} MB at most. Gzip it, or copy it to the server and load it",
    "unreadable": "the browser could not read it",
}


class Picker(anywidget.AnyWidget):  # type: ignore[misc]
    """A button that sends a file in parts."""

    _esm = static.joined("dom.js", "notebook.js", "upload.js") + "\nexport default { render };"
    _most_bytes = traitlets.Int(MOST_BYTES).tag(sync=True)


class Upload(ipywidgets.VBox):  # type: ignore[misc]
    """`program` is the file that is shown, or the chosen one of its modules."""

    def __init__(self) -> None:
        self._picker = Picker(layout={"flex": "none"})
        self._status = ipywidgets.HTML(PROMPT)
        self._bench: Workbench | None = None
        self._missing = "no file has been opened yet: press Open a dump"
        self._bar = ipywidgets.HBox([self._picker, self._status], layout={"grid_gap": "8px"})
        self._cell, self._parts = running_cell(), Parts()
        super().__init__([self._bar])
        self._picker.on_msg(lambda _, message, buffers: self._receive(message, buffers))

    @property
    def program(self) -> Program:
        if self._bench is None:
            raise InputError(self._missing)
        return self._bench._exploration.history[0].program

    def _receive(self, message: dict[str, Any], buffers: Sequence[memoryview]) -> None:
        """From the first part on, nothing of the last file is shown, since it would be taken for this one's."""
        name = message["name"]
        self.children, self._bench = [self._bar], None
        self._missing = f"{name} was not opened: press Open a dump"
        self._status.value = f"Reading {escaped(name)}…"
        try:
            if "refusal" in message:
                raise InputError(REFUSALS[message["refusal"]], name)
            if (data := self._parts.joined(message, buffers)) is not None:
                self._open(name, data)
        except InputError as error:
            self._status.value = f'<pre style="line-height:1.4;white-space:pre-wrap">{escaped(str(error))}</pre>'

    def _open(self, name: str, data: bytes) -> None:
        found = modules(data, name=name)
        summary = [] if found.are_steps else [ipywidgets.HTML(report(found[0])._repr_html_())]
        self._bench = Workbench(exploration_of(found), Keeper(self._cell, name))
        self.children = [self._bar, *summary, self._bench]
        self._status.value = escaped(name)

    def __repr__(self) -> str:
        return "In a running notebook, a button here opens a file of your own."


def upload() -> Upload:
    """A button that opens a file from the browser's machine, and shows its `report` and a workbench.

    It takes up to 256 MB. Gzip a larger dump, or copy it to the server and `load` it.

    >>> import tfcompkit as tk
    >>> tk.upload()
    In a running notebook, a button here opens a file of your own.
    """
    return Upload()
