"""What a builder records, and how that becomes columns: functions, graphs, islands and their terminators."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tfcompkit.ir import inference, syntax
from tfcompkit.ir.arrays import Ints
from tfcompkit.ir.draft import Draft
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.op_types import FETCH, FUNCTION, GRAPH, ISLAND, MODULE, RETURN, SINK, YIELD
from tfcompkit.ir.structure import Lineage, Structure
from tfcompkit.ir.syntax import CONTROL
from tfcompkit.ir.verify import REGIONS


@dataclass(eq=False, repr=False)
class Output:
    """A builder's value: an argument, or one result of a node."""

    name: str
    type: str | None
    notes: dict[str, str] = field(default_factory=dict)

    def settled_type(self) -> str:
        self.type = self.type or inference.FLOAT
        return self.type

    def __repr__(self) -> str:
        return self.name


@dataclass(eq=False, repr=False)
class Node:
    """A builder's op. Every program built from it accepts it in place of the op."""

    type: str
    name: str | None
    _inputs: list[Output]
    _attributes: dict[str, str]
    _after: list[Node]
    _regions: list[Scope]
    _outputs: list[Output] = field(default_factory=list)

    def giving(self, types: Sequence[str]) -> Node:
        for position, text in enumerate(types):
            self._outputs.append(Output(f"{self!r}[{position}]" if len(types) > 1 else repr(self), text))
        return self

    def __getitem__(self, position: int) -> Output:
        if not -len(self._outputs) <= position < len(self._outputs):
            raise InputError(f"{self!r} has {len(self._outputs)} results, so there is no result {position} to use")
        return self._outputs[position]

    def __iter__(self) -> Iterator[Output]:
        return iter(self._outputs)

    def __repr__(self) -> str:
        return self.name or self.type.partition(".")[2]


@dataclass(eq=False)
class Scope:
    """The contents of a function, a region or an island."""

    name: str
    arguments: list[Output] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    fetches: list[Node | Output] = field(default_factory=list)
    island: Node | None = None

    def returned(self) -> list[Output]:
        return [output for fetch in self.fetches for output in (fetch if isinstance(fetch, Node) else [fetch])]

    def used(self) -> Iterator[Output]:
        yield from self.returned()
        for node in self.nodes:
            yield from node._inputs
            for region in node._regions:
                yield from region.used()


class Lowering:
    def __init__(self, form: str) -> None:
        self.form = form
        self.draft = Draft(Lineage())
        self.values: dict[Output, int] = {}
        self.controls: dict[Node, int] = {}

    def module(self, functions: list[Scope]) -> tuple[Structure, Ints]:
        block = self.draft.block()
        for scope in [*functions[1:], functions[0]]:
            self.function(scope, block, private=scope is not functions[0])
        self.draft.op(MODULE, -1, regions=[[block]])
        return self.draft.finish()

    def function(self, scope: Scope, outer: int, private: bool) -> None:
        self.values = {}
        self.controls = {}
        block = self.block(scope)
        if self.form == "island":
            whole = Scope("", nodes=scope.nodes)
            island = Node(ISLAND, None, [], {}, [], [whole])
            returned: Sequence[int] = self.graph(Scope("", nodes=[island], fetches=[*scope.returned(), island]), block)
        else:
            returned = self.graph(scope, block) if self.form == "graph" else self.plain(scope, block)
        self.draft.op(RETURN, block, returned)
        inputs, outputs = ([value.settled_type() for value in side] for side in (scope.arguments, scope.returned()))
        texts = {"function_type": syntax.function_type(inputs, outputs), "sym_name": syntax.quote(scope.name)}
        if any(argument.notes for argument in scope.arguments):
            texts["arg_attrs"] = f"[{', '.join(syntax.dictionary(argument.notes) for argument in scope.arguments)}]"
        if private:
            texts["sym_visibility"] = '"private"'
        elif scope.name == "main":  # pruning passes over a main function that does not say this
            texts["tf.entry_function"] = "{}"
        self.draft.op(FUNCTION, outer, attributes=self.draft.attributes(texts), regions=[[block]])

    def block(self, scope: Scope, region: int = 0) -> int:
        arguments = self.define(scope.arguments, [argument.name for argument in scope.arguments])
        return self.draft.block(arguments, region)

    def define(self, outputs: Sequence[Output], names: Sequence[str] = (), control: bool = False) -> range:
        types = [output.settled_type() for output in outputs]
        if control:
            types.append(CONTROL)
        spelled = [syntax.value_name(name) if name else "" for name in names]
        values = self.draft.typed_values(types, spelled + [""] * (len(types) - len(spelled)))
        self.values.update(zip(outputs, values))
        for output, value in zip(outputs, values):
            self.draft.lineage.built_values.setdefault(output, value)
        return values

    def use(self, outputs: Sequence[Output], user: object) -> list[int]:
        for output in outputs:
            if output not in self.values:
                raise InputError(f"{user} uses {output!r}, which is not made before it in the same function")
        return [self.values[output] for output in outputs]

    def waits(self, nodes: Sequence[Node], user: object) -> list[int]:
        for node in nodes:
            if node not in self.controls:
                raise InputError(f"{user} waits for {node!r}, which is not made before it in the same graph")
        return [self.controls[node] for node in nodes]

    def plain(self, scope: Scope, block: int) -> list[int]:
        for node in scope.nodes:
            if node._after or (node.type.startswith("tf_executor.") and node.type != GRAPH):
                what = "has a control edge (after=)" if node._after else "is a node of a graph"
                raise InputError(f"{node!r} {what}: expected it outside regions and islands, with form='graph'")
            self.op(node, block)
        return self.use(scope.returned(), "the return")

    def op(self, node: Node, block: int, controls: Sequence[int] = (), named: bool = True) -> range:
        if node.type == GRAPH:
            results = self.graph(node._regions[0], block)
            self.values.update(zip(node, results))
        else:
            operands = [*self.use(node._inputs, node), *controls]
            regions = []
            for number, scope in enumerate(node._regions):
                inner = self.block(scope, number)
                regions.append([inner])
                self.draft.op(REGIONS.get(node.type, (0, "tf.Yield"))[1], inner, self.plain(scope, inner))
            has_control = node.type.startswith("tf_executor.") and node.type != SINK
            results = self.define(node._outputs, _value_names(node, has_control) if named else (), has_control)
            attributes = self.draft.attributes(node._attributes)
            self.draft.op(node.type, block, operands, results, attributes, self.location(node), regions=regions)
        self.draft.lineage.built_ops[node] = self.draft.size - 1
        return results

    def location(self, node: Node) -> int:
        return self.draft.lineage.locations.add(syntax.quote(node.name) if node.name else "")

    def graph(self, scope: Scope, outer: int) -> range:
        block = self.draft.block()
        for node in scope.nodes:
            controls = self.waits(node._after, node)
            if node.type.startswith("tf_executor.") and node.type not in (ISLAND, GRAPH):
                self.controls.update((node, control) for control in self.op(node, block, controls)[-1:])
            else:
                self.island(node, scope, block, controls)
        awaited = [fetch for fetch in scope.fetches if isinstance(fetch, Node) and not fetch._outputs]
        fetched = self.use(scope.returned(), "the fetch")
        self.draft.op(FETCH, block, fetched + self.waits(awaited, "the fetch"))
        results = self.draft.values([self.draft.value_type[value] for value in fetched])
        self.draft.op(GRAPH, outer, results=results, regions=[[block]])
        return results

    def island(self, node: Node, graph: Scope, block: int, controls: list[int]) -> None:
        inner = self.draft.block()
        if node.type == ISLAND:
            members = node._regions[0].nodes
            self.plain(Scope("", nodes=members), inner)
            others = [other for other in graph.nodes if other is not node]
            outside = set(Scope("", nodes=others, fetches=graph.fetches).used())
            outputs = [output for member in members for output in member if output in outside]
            names = []
        else:
            self.op(node, inner, named=False)
            members = []
            outputs = node._outputs
            names = _value_names(node, True)
        self.draft.op(YIELD, inner, self.use(outputs, node), location=self.location(node))
        results = self.define(outputs, names, control=True)
        self.draft.op(ISLAND, block, controls, results, 0, self.location(node), regions=[[inner]])
        self.draft.lineage.built_ops.setdefault(node, self.draft.size - 1)
        self.controls.update(dict.fromkeys([node, *members], results[-1]))


def _value_names(node: Node, control: bool) -> list[str]:
    """Values are named after their node in the text, as `%read` and `%read.done`."""
    if not node.name:
        return []
    names = [f"{node.name}.{k}" if k else node.name for k in range(len(node._outputs))]
    return [*names, f"{node.name}.done"] if control else names
