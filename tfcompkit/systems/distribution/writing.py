"""From nodes back to a program. The ops that were there keep their ids."""

from collections.abc import Sequence
from functools import cache

from tfcompkit.ir import edits, syntax
from tfcompkit.ir.arrays import row
from tfcompkit.ir.draft import BARE
from tfcompkit.ir.op_types import SINK
from tfcompkit.ir.placement import with_notes
from tfcompkit.ir.program import Program
from tfcompkit.ir.reorder import in_order
from tfcompkit.ir.structure import ARGUMENT_CONTROLS
from tfcompkit.ir.views import Op, Value, op_at
from tfcompkit.systems.distribution.graph_form import in_graph_form
from tfcompkit.systems.distribution.names import DeviceName
from tfcompkit.systems.distribution.nodes import NEXT_ITERATION, Edge, Node, outside_operands


class Writer:
    """`program` is the one that the nodes were read from. No op keeps the attributes in `dropped`.

    `fetched`, if given, replaces what the graph fetches.
    """

    def __init__(
        self,
        program: Program,
        nodes: Sequence[Node],
        dropped: Sequence[str] = (),
        fetched: Sequence[Edge] | None = None,
    ) -> None:
        self._old = program = in_graph_form(program)
        self._structure = structure = program.structure
        self._draft = edits.draft_of(program)
        self._dropped = (*dropped, ARGUMENT_CONTROLS)
        self._attributes = cache(self._new_attributes)
        main = program.graph.entry
        fetch = int(structure.body_graph[main]) - 1
        self._block = int(structure.ops.block[fetch])
        self._values = {node: self._values_of(node) for node in nodes}
        self._sources: list[int] = []  # the rows of the NextIterations' first halves, which go first
        self._rows: list[int] = []

        devices: dict[int, str | None] = {}
        for node in nodes:
            if isinstance(node.thing, Value):
                devices[node.thing.position] = str(node.device or node.request)
            elif node.thing:
                self._keep(node, program[node.thing].index)
            else:
                self._add(node)
        if fetched is not None:
            self._draft.set_operands(fetch, [self._values[source][output] for source, output in fetched])
        if devices:
            self._draft.set_attributes(main, with_notes(program, main, "arg_attrs", devices))
        order = [*range(structure.first[main]), *self._sources, *self._rows, *range(fetch, len(structure))]
        self.program = in_order(edits.finished(program, self._draft, order))
        for node in nodes:
            if not node.thing:
                self._name(node)

    def op(self, node: Node) -> Op:
        return op_at(self.program, self.program.structure.definer[self._values[node][-1]])

    def _name(self, node: Node) -> None:
        """Another version of the program may have an op of this name, and the new one would be numbered."""
        op = self.op(node)
        self._structure.lineage.rename(op.identity, node.name)
        if node.type == NEXT_ITERATION:
            sink = Op(self.program, int(self.program.graph.partner[op.index]))
            self._structure.lineage.rename(sink.identity, f"{node.name}:sink")

    def _values_of(self, node: Node) -> range:
        """Its results, with that for control edges last."""
        if isinstance(node.thing, Value):
            return range(node.thing.index, node.thing.index + 1)
        if node.thing:
            member = self._structure.node(self._old[node.thing].index)
            return range(self._structure.results.lo[member], self._structure.results.hi[member])
        token = [syntax.TOKEN] if node.type == NEXT_ITERATION else []
        return self._draft.typed_values([*node.outputs, *token, syntax.CONTROL])

    def _operands(self, node: Node) -> tuple[list[int], list[int], int]:
        """Its data, its control edges, and its attributes, which hold the control edges from arguments."""
        data = []
        waits = []
        places = []
        for edge in node.inputs:
            if not edge.is_control:
                data.append(self._values[edge.source][edge.output])
            elif isinstance(edge.source.thing, Value):
                places.append(edge.source.thing.position)
            else:
                waits.append(self._values[edge.source][-1])
        return data, waits, self._attributes(node.attributes, node.device, tuple(places))

    def _new_attributes(self, number: int, device: DeviceName | None, places: tuple[int, ...]) -> int:
        old = self._structure.lineage.attributes[number]
        texts = {key: text for key, text in old.texts.items() if key not in self._dropped}
        if device:
            texts["device"] = syntax.quote(str(device))
        if places:
            texts[ARGUMENT_CONTROLS] = str(sorted(places))
        return self._structure.lineage.add_attributes(old._replace(texts=texts))

    def _keep(self, node: Node, op: int) -> None:
        structure = self._structure
        data, waits, attributes = self._operands(node)
        if node.type == NEXT_ITERATION:
            self._draft.set_attributes(op, attributes)
            self._sources.append(op)
            op = int(self._old.graph.partner[op])
        member = structure.node(op)
        operands = {member: [self._values[node][1]] if node.type == NEXT_ITERATION else []}
        if member == op:
            operands[member] += data
        else:
            for (inner, place, _), value in zip(outside_operands(self._old, op), data):
                operands.setdefault(inner, row(structure.operands, inner).tolist())[place] = value
        operands[member] += waits
        for inner, values in operands.items():
            self._draft.set_operands(inner, values)
        self._draft.set_attributes(op, attributes)
        self._rows += range(structure.first[member], member + 1)

    def _add(self, node: Node) -> None:
        draft = self._draft
        data, waits, attributes = self._operands(node)
        results = self._values[node]
        location = draft.lineage.locations.add(syntax.quote(node.name))
        if node.type == NEXT_ITERATION:
            self._sources.append(draft.op(node.type, self._block, (), results, attributes, location))
            location = draft.lineage.locations.add(syntax.quote(f"{node.name}:sink"))
            self._rows.append(draft.op(SINK, self._block, [results[1], *data], range(0), attributes, location))
        else:
            island = BARE if node.type.startswith("tf_executor.") else len(waits)
            self._rows.append(
                draft.op(node.type, self._block, data + waits, results, attributes, location, waits=island)
            )
