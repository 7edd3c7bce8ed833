"""The round trip: functionalize, import, run passes, export."""

from collections.abc import Callable, Sequence
from functools import cached_property

from tfcompkit.explain.why import Shown, counted, listed, report
from tfcompkit.formats.graphdef.graphs import Node
from tfcompkit.formats.graphdef.model import GraphDef
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.program import Program
from tfcompkit.systems.bridge.export import Exporter
from tfcompkit.systems.bridge.functionalize.rewrite import Functionalized, as_graphdef
from tfcompkit.systems.bridge.functionalize.sheet import Notice
from tfcompkit.systems.bridge.pipeline import Step, step_rows

Passes = Callable[[Program], tuple[Sequence[Step], bool]]


def imported(graph: GraphDef) -> Program:
    """With no signature's feeds and fetches, which are no part of the graph, and only the functions in reach."""
    return graph.reachable_program


def exported(program: Program, source: GraphDef) -> GraphDef:
    """TensorFlow's importer gives each function a name that the library lacks, so the old ones stay beside the new."""
    taken = {*source.functions}

    def longer(name: str) -> str:
        taken.add(new := next(f"{name}{n}" for n in range(len(taken) + 1) if f"{name}{n}" not in taken))
        return new

    message, old = Exporter(program, longer).message(every_function=False), source.message
    message.library.MergeFrom(old.library)
    message.versions.CopyFrom(old.versions)
    return GraphDef.from_message(message, source.library.source.name, source)


def _wiring(node: Node) -> object:
    return node.op, node.inputs, {*node.control_inputs}


class Trip(Shown):
    """`graph` is the GraphDef that comes back, and `original` the one that went in.

    `lost`, `new` and `rewired` name nodes of the main graph, and `functions` those that the library gained.
    `renamed` has the tensor to fetch in place of each Exit that went.
    """

    def __init__(self, original: GraphDef, passes: Passes | None, as_tensorflow: bool) -> None:
        """`passes` gives their steps, and whether to export. With None there is no trip."""
        self.original, self.graph, self._middle = original, original, list[Step]()
        self._passes, self._functional, self._error = passes, original, None
        self.warnings: list[Notice] = []
        self.renamed: dict[str, str] = {}
        self._is_exported = False
        if passes:
            try:
                functional = Functionalized(original, functions=True, as_tensorflow=as_tensorflow)
                self._functional, self._made = functional.graph, repr(functional).partition("\n")[0]
                program = imported(functional.graph)
            except InputError as error:
                self._error = error
                return
            self._middle[:], self._is_exported = passes(program)
            if self._is_exported:
                self.graph = exported(self._middle[-1].after if self._middle else program, functional.graph)
                self.warnings, self.renamed = functional.warnings, functional.renamed

    @cached_property
    def program(self) -> Program:
        return imported(self.graph)

    @cached_property
    def steps(self) -> list[Step]:
        start = imported(self.original)
        if self._error or not self._passes:
            first = Step("functionalize and import", start, start, "No pass asks for it", ran=False)
            return [first if not self._error else Step(first.name, start, start, error=self._error.message)]
        steps = [Step("functionalize and import", start, imported(self._functional), self._made), *self._middle]
        last = steps[-1].after
        if not self._is_exported:
            return [*steps, Step("export", last, last, "The old graph stays", ran=False)]
        copies = len(self.graph.functions) - len(self._functional.functions)
        return [
            *steps,
            Step(
                "export",
                last,
                self.program,
                f"{counted(copies, 'function')} given a longer name. The library keeps the old too",
            ),
        ]

    @property
    def lost(self) -> list[str]:
        return sorted(self.original.main.by_name.keys() - self.graph.main.by_name.keys())

    @property
    def new(self) -> list[str]:
        return sorted(self.graph.main.by_name.keys() - self.original.main.by_name.keys())

    @property
    def rewired(self) -> list[str]:
        """Those that kept their name, but have another op or other inputs."""
        old, new = self.original.main.by_name, self.graph.main.by_name
        return sorted(name for name in old.keys() & new.keys() if _wiring(old[name]) != _wiring(new[name]))

    @property
    def functions(self) -> list[str]:
        return sorted({*self.graph.functions} - {*self.original.functions})

    @property
    def changed(self) -> bool:
        return bool(
            self.lost
            or self.new
            or self.rewired
            or self.functions
            or any(s.changed for s in self._middle * self._is_exported)
        )

    @cached_property
    def again(self) -> "Trip":
        """A second trip, with no pass."""
        return round_trip(self.graph, as_tensorflow=True)

    def rows(self) -> list[dict[str, object]]:
        """One dict per step, as `pandas.DataFrame` takes them."""
        return step_rows(self.steps)

    def _lines(self) -> list[str]:
        kinds = {
            "node lost": self.lost,
            "new node": self.new,
            "node rewired": self.rewired,
            "new function": self.functions,
        }
        lines = []
        for words, names in kinds.items():
            plural = words.replace("node", "nodes").replace("function", "functions") if len(names) > 1 else words
            lines += [f"{len(names):,} {plural}: {listed(names, 3)}"] * bool(names)
        lines += [f"for {old}, fetch {new}" for old, new in list(self.renamed.items())[:4]]
        if self._is_exported:
            lines += [repr(step) for step in self._middle if step.changed]
            more = counted(len(self.again.functions), "function")
            lines.append(
                f"a second trip would copy {more} again" if self.again.changed else "a second trip would change nothing"
            )
        return lines

    @property
    def _failed(self) -> Step | None:
        """The step for whose failure nothing was exported."""
        return None if self._is_exported else next((step for step in reversed(self.steps) if step.error), None)

    def __repr__(self) -> str:
        if self._failed:
            return f"Round trip: no graph comes back, since the step “{self._failed.name}” failed"
        heading = f"Round trip: the graph comes back {'changed' if self.changed else 'as it was'}"
        return report(heading, lines := self._lines(), len(lines), self.warnings[:10])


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
    trip = Trip(as_graphdef(graph), lambda _: ([], True), as_tensorflow)
    if trip._error:
        raise trip._error
    return trip
