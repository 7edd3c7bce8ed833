"""The workbench widget. It carries messages between the page and an Exploration, and holds no logic of its own."""

import json
import os
from collections.abc import Iterable, Sequence
from typing import Any

import anywidget
import traitlets

from tfcompkit.formats import disk
from tfcompkit.formats.files import as_program
from tfcompkit.formats.modules import Modules, modules
from tfcompkit.ir import lookup
from tfcompkit.ir.builder import Builder
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.hlo.program import HloProgram, Position
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import checked
from tfcompkit.ir.views import Op, Value, thing_at
from tfcompkit.systems.bridge.decision import Bridge
from tfcompkit.systems.bridge.pipeline import Pipeline
from tfcompkit.systems.distribution.partition.result import Partition
from tfcompkit.systems.execution.run import Run
from tfcompkit.systems.execution.search import Search
from tfcompkit.view import inspector, static
from tfcompkit.view.analyses import Show, chosen
from tfcompkit.view.dump_steps import DumpSteps
from tfcompkit.view.exploration import Exploration
from tfcompkit.view.keeping import Keeper, running_cell
from tfcompkit.view.messages import Parts, sendable
from tfcompkit.view.partition.bench import PartitionBench
from tfcompkit.view.partition.split import Split
from tfcompkit.view.passes import Passes, start_of
from tfcompkit.view.picture import Picture, mime_bundle
from tfcompkit.view.scene import key_of
from tfcompkit.view.search import search

ACTIONS = (
    "select",
    "set_view",
    "fold",
    "show",
    "compare",
    "step",
    "control",
    "add",
    "landmark",
    "rewrite",
    "play",
    "staged",
    "split",
    "undo",
    "redo",
    "reset",
)


class Workbench(anywidget.AnyWidget):  # type: ignore[misc]
    """The live view that `explore` returns."""

    _esm = static.script() + "\nexport default { render };"
    _css = static.stylesheet()
    _page = traitlets.Dict().tag(sync=True)
    _source: Any = traitlets.List().tag(sync=True)
    _kept = traitlets.Dict().tag(sync=True)

    def __init__(self, exploration: Exploration, keeper: Keeper | None = None) -> None:
        self._exploration = exploration
        self._parts = Parts()
        self._keeper = keeper or Keeper(running_cell())
        super().__init__(**self._traits_now())
        self.on_msg(lambda _, message, buffers: self._receive(message, buffers))

    @property
    def program(self) -> Program:
        """The program with the edits made so far."""
        return self._exploration.program

    @property
    def selection(self) -> list[Op | Value]:
        return self._exploration.selection

    @property
    def code(self) -> str:
        """Python that repeats the edits: it makes the program `edited`."""
        return self._exploration.code()

    @property
    def run(self) -> Run:
        """The run that the Run view or the Partition view shows, up to its present step."""
        player = self._exploration.shown_player()
        if player.now is None:
            raise InputError(player.refusal)
        return player.now

    def select(self, *ops: object) -> None:
        """Select one op to see why it waits and why it is kept, or two to see whether they are ordered."""
        self._exploration.select(_keys(self.program, ops), found=True)
        self._repaint()

    def picture(self, *, dark: bool = False) -> Picture:
        """What the graph pane shows now."""
        return Picture(self._exploration.svg(dark), repr(self))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write what is shown now as one HTML file that needs no Python and no network.

        Drop it on the book's playground to go on from there. A file that is there is replaced.
        """
        if not disk.name_of(path).lower().endswith((".html", ".htm")):
            raise InputError("an exploration is saved as HTML: expected a name that ends in .html", os.fspath(path))
        disk.write(path, static.document(self._exploration).encode())

    def _traits_now(self) -> dict[str, Any]:
        state = self._exploration
        self._keeper.welcome(state)
        drawn = {"_source": state.source(), "_page": state.model()}
        return sendable(drawn | {"_kept": self._keeper.keep(state)})  # last, so that a step that fails is not kept

    def _repaint(self) -> None:
        with self.hold_sync():
            for name, value in self._traits_now().items():
                setattr(self, name, value)

    def _receive(self, message: dict[str, Any], buffers: Sequence[memoryview] = ()) -> None:
        """Carry out an action or answer a question. Either way the page gets a reply, which may be an error."""
        if buffers:
            whole = self._parts.joined(message, buffers)
            if whole is None:
                return
            message = json.loads(whole)
        state = self._exploration
        name = message["name"]
        arguments = message["arguments"]
        offers = {"take_offer": self._keeper.take_offer, "discard_offer": self._keeper.discard_offer}
        questions: dict[str, Any] = {
            "search": lambda text: sendable(search(state.program, text)),
            "op_types": lambda: inspector.op_types(state.program),
            "text": state.text,
            "code": state.code,
            "svg": state.svg,
            "html": lambda: static.document(state),
        }
        reply = {"id": message["id"]}
        last_good = state.copy()
        try:
            if name in ACTIONS:
                getattr(state, name)(*arguments)
                self._repaint()
            elif name in offers:
                offers[name](state)
                self._repaint()
            else:
                reply["answer"] = questions[name](*arguments)
        except BaseException as error:
            vars(state).update(vars(last_good))
            words = "it was interrupted" if isinstance(error, KeyboardInterrupt) else f"tfcompkit failed with {error!r}"
            fault = error if isinstance(error, InputError) else InputError(words)
            reply["error"] = sendable({"message": fault.message, "line": fault.line, "column": fault.column})
            if not isinstance(error, InputError | KeyboardInterrupt):
                raise
        finally:
            self.send(reply)

    def _repr_mimebundle_(self, **options: Any) -> Any:
        data, metadata = super()._repr_mimebundle_(**options)
        return {**data, **mime_bundle(self.picture())}, metadata

    def __repr__(self) -> str:
        state = self._exploration
        results: Sequence[object] = state.results
        if state.view == "run" and state.player.now:
            results = [state.player.now]
        if state.view == "partition":
            results = [state.partition.split(state.program).result]
        if state.view == "passes" and state.passes.result:
            results = [state.passes.result]
        summaries = [repr(result).partition("\n")[0] for result in results]
        return "\n".join([f"Workbench for {self.program!r}", *summaries])


def _empty() -> Program:
    program = Builder().build()
    program.cache["recipe"] = "tk.Builder().build()"
    return program


def _keys(program: Program, things: Iterable[object]) -> list[str]:
    def found(thing: object) -> Op | Value:
        if not isinstance(program, HloProgram):
            return thing_at(program, lookup.node_number(program, thing, program.graph.entry))
        return program.position(thing) if isinstance(thing, Position) or str(thing).endswith("}") else program[thing]

    return [key_of(found(thing)) for thing in things]


def explore(
    program: object = None,
    *,
    select: object = (),
    show: Show = None,
    view: str | None = None,
    against: object = None,
) -> Workbench:
    """Open the live workbench on a program, a file, a dump of several modules, a run, a partition, a pipeline or
    a bridge.

    `select` is an op or argument, or a pair, to start on. `show` lists the analyses: "effects" and "prune" (the
    default), "consts", "diagnose", "races", "devices", "cluster". For HLO they are "verify", "ordering", "dataflow"
    (the default, with "domains" if anything is sharded), "buffers", "prune" and "layouts". Your own may be among them:
    a subclass of `Result`, or one made with `rule` or `kernel`. `view` is "graph", "nearby", "run" or, except for HLO,
    "lanes", "partition" and "passes". `against` is a program to compare with. With no argument the graph is empty.

    >>> import tfcompkit as tk
    >>> tk.explore(tk.example("tpu_embedding.flat"))
    Workbench for Program: 11 ops in @__inference_run_13
    Effects: 2 edges
    Pruning: 0 of 11 ops pruned
    """
    return Workbench(exploration_of(program, select, show, view, against))


def _start_of(given: object) -> Program:
    match given:
        case None:
            return _empty()
        case DumpSteps():
            return given.step.after
        case Run():
            return given.program
        case Partition():
            return given.original
        case Bridge() | Pipeline():
            return start_of(given)
    return as_program(given)


def exploration_of(
    given: object, select: object = (), show: Show = None, view: str | None = None, against: object = None
) -> Exploration:
    if isinstance(given, str | bytes | os.PathLike):
        given = modules(given)
    if isinstance(given, Modules):
        given = DumpSteps(given) if given.are_steps else given[0]
    if isinstance(given, Search):
        given = given.worst or given.program
    start = _start_of(given)
    other = None if against is None else checked(as_program(against), start.dialect)
    exploration = Exploration(start, chosen(show, start), other)
    if isinstance(given, Run):
        exploration.player.show(given)
        exploration.partition.player.options = given.options
        view = view or "run"
    if isinstance(given, Partition):
        Split(given).keep()
        exploration.partition = PartitionBench(start, given.placement.options)
        view = view or "partition"
    if isinstance(given, DumpSteps | Bridge | Pipeline):
        exploration.passes = given if isinstance(given, DumpSteps) else Passes(given, start)
        view = view or "passes"
    exploration.select(_keys(start, select if isinstance(select, list | tuple) else [select]))
    exploration.set_view(view or exploration.best_view())
    return exploration
