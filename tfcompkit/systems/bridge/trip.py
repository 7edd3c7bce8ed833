"""The round trip: functionalize, import, run passes, export."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import count
from typing import NamedTuple

from tfcompkit.explain.why import Shown, counted, listed, report
from tfcompkit.formats.graphdef.graphs import Node
from tfcompkit.formats.graphdef.model import GraphDef
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.program import Program
from tfcompkit.systems.bridge.export import Exporter
from tfcompkit.systems.bridge.functionalize.conversion import Notice
from tfcompkit.systems.bridge.functionalize.rewrite import Functionalized, as_graphdef
from tfcompkit.systems.bridge.pipeline import Step, first_line

IMPORT = "functionalize and import"


class Outcome(NamedTuple):
    """What came of the passes in the middle of a trip."""

    steps: Sequence[Step] = ()
    is_exported: bool = False
    gauges: Mapping[str, bool] = {}
    failure: Exception | None = None


def imported(graph: GraphDef) -> Program:
    """With no signature's feeds and fetches, which are no part of the graph, and only the functions in reach."""
    return graph.reachable_program


def exported(program: Program, source: GraphDef) -> GraphDef:
    """TensorFlow's importer gives each function a name that the library lacks, so the old ones stay beside the new."""
    taken = set(source.functions)

    def longer(name: str) -> str:
        new = next(f"{name}{n}" for n in count() if f"{name}{n}" not in taken)
        taken.add(new)
        return new

    message = Exporter(program, longer).message(every_function=False)
    message.library.MergeFrom(source.message.library)
    message.versions.CopyFrom(source.message.versions)
    return GraphDef.from_message(message, source.library.source.name, source)


def _wiring(node: Node) -> object:
    return node.op, node.inputs, {*node.control_inputs}


class Trip(Shown):
    """`graph` is the GraphDef that comes back, and `original` the one that went in.

    `lost`, `new` and `rewired` name nodes of the main graph, and `functions` those that the library gained.
    `renamed` has the tensor to fetch in place of each Exit that went.
    """

    def __init__(self, original: GraphDef, passes: Callable[[Program], Outcome] | None, as_tensorflow: bool) -> None:
        """With None for `passes` there is no trip."""
        self.original = self.graph = original
        self.outcome = Outcome()
        self.import_error: InputError | None = None
        self.warnings: list[Notice] = []
        self.renamed: dict[str, str] = {}
        self._functional: Functionalized | None = None
        if passes is None:
            return
        try:
            functional = Functionalized(original, functions=True, as_tensorflow=as_tensorflow)
            program = imported(functional.graph)
        except InputError as error:
            self.import_error = error
            return
        self._functional = functional
        self.outcome = passes(program)
        if self.outcome.is_exported:
            self.graph = exported(self.outcome.steps[-1].after if self.outcome.steps else program, functional.graph)
            self.warnings = functional.warnings
            self.renamed = functional.renamed

    @cached_property
    def program(self) -> Program:
        return imported(self.graph)

    @cached_property
    def steps(self) -> list[Step]:
        start = imported(self.original)
        if self.import_error:
            return [Step(IMPORT, start, start, error=self.import_error.message)]
        if self._functional is None:
            return [Step(IMPORT, start, start, "No pass asks for it", ran=False)]
        functional = self._functional.graph
        steps = [Step(IMPORT, start, imported(functional), first_line(self._functional)), *self.outcome.steps]
        last = steps[-1].after
        if not self.outcome.is_exported:
            return [*steps, Step("export", last, last, "The old graph stays", ran=False)]
        copies = counted(len(self.graph.functions) - len(functional.functions), "function")
        note = f"{copies} given a longer name. The library keeps the old too"
        return [*steps, Step("export", last, self.program, note)]

    @property
    def failed_step(self) -> Step | None:
        """The step for whose failure nothing was exported."""
        if self.outcome.is_exported:
            return None
        return next((step for step in reversed(self.steps) if step.error), None)

    @property
    def lost(self) -> list[str]:
        return sorted(self.original.main.by_name.keys() - self.graph.main.by_name.keys())

    @property
    def new(self) -> list[str]:
        return sorted(self.graph.main.by_name.keys() - self.original.main.by_name.keys())

    @property
    def rewired(self) -> list[str]:
        """Those that kept their name, but have another op or other inputs."""
        old = self.original.main.by_name
        new = self.graph.main.by_name
        return sorted(name for name in old.keys() & new.keys() if _wiring(old[name]) != _wiring(new[name]))

    @property
    def functions(self) -> list[str]:
        return sorted({*self.graph.functions} - {*self.original.functions})

    @property
    def changed(self) -> bool:
        if self.lost or self.new or self.rewired or self.functions:
            return True
        return self.outcome.is_exported and any(step.changed for step in self._lasting_steps)

    @property
    def _lasting_steps(self) -> list[Step]:
        """Those that led to the exported program. A step may go back to an earlier one's, as after clustering."""
        steps: list[Step] = []
        for step in reversed(self.outcome.steps):
            if not steps or step.after is steps[0].before:
                steps.insert(0, step)
        return steps

    @cached_property
    def again(self) -> "Trip":
        """A second trip, with no pass."""
        return round_trip(self.graph, as_tensorflow=True)

    def rows(self) -> list[dict[str, object]]:
        """One dict per step, as `pandas.DataFrame` takes them."""
        return [step.to_dict() for step in self.steps]

    def changes(self) -> list[str]:
        """What the trip changed, a line for each kind."""
        lines = []
        for names, one, several in (
            (self.lost, "node lost", "nodes lost"),
            (self.new, "new node", "new nodes"),
            (self.rewired, "node rewired", "nodes rewired"),
            (self.functions, "new function", "new functions"),
        ):
            if names:
                lines.append(f"{len(names):,} {one if len(names) == 1 else several}: {listed(names, 3)}")
        lines += [f"for {old}, fetch {new}" for old, new in list(self.renamed.items())[:4]]
        if self.outcome.is_exported:
            lines += [repr(step) for step in self._lasting_steps if step.changed]
            if self.again.changed:
                lines.append(f"a second trip would copy {counted(len(self.again.functions), 'function')} again")
            else:
                lines.append("a second trip would change nothing")
        return lines

    def __repr__(self) -> str:
        if self.failed_step:
            return f"Round trip: no graph comes back, since the step “{self.failed_step.name}” failed"
        heading = f"Round trip: the graph comes back {'changed' if self.changed else 'as it was'}"
        lines = self.changes()
        return report(heading, lines, len(lines), self.warnings[:10])


def round_trip(graph: object, *, as_tensorflow: bool = False) -> Trip:
    """Take a graph into MLIR and back, with no pass in between, and say what that alone changes.

    `graph` is a program, or anything that `read_graphdef` takes. A trip that could change results is refused. With
    `as_tensorflow=True` it is taken, as TensorFlow would, and `warnings` says what may change.

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> switch = g.Switch(g.arg("x"), g.arg("flip", "bool"), name="switch")
    >>> trip = tk.round_trip(g.build(g.Merge(switch[0], g.Neg(switch[1], name="negated"), name="y")[0]))
    >>> trip.lost, trip.new, trip.again.changed
    (['negated', 'switch'], ['y_if'], True)
    """
    trip = Trip(as_graphdef(graph), lambda _: Outcome(is_exported=True), as_tensorflow)
    if trip.import_error:
        raise trip.import_error
    return trip
