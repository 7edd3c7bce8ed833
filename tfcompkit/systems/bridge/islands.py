"""Breaking up islands: one op per island, with effect edges as control edges. (TensorFlow's breakup-islands.cc)"""

from collections.abc import Iterable, Sequence

from tfcompkit.explain.why import Shown
from tfcompkit.ir import edits, lookup, queries
from tfcompkit.ir.arrays import row
from tfcompkit.ir.op_types import BRANCHES, FETCH, FUNCTION, ISLAND, WHILE, YIELD
from tfcompkit.ir.program import Program
from tfcompkit.ir.syntax import CONTROL
from tfcompkit.ir.views import Op
from tfcompkit.systems.effects.implied_order import implied_order


class Splitter:
    """Rewrites graphs node by node. A node is referred to by its control result."""

    def __init__(self, program: Program, as_tensorflow: bool) -> None:
        self.program = program
        self.structure = program.structure
        self.draft = edits.draft_of(program)
        self.predecessors = implied_order(program, as_tensorflow=as_tensorflow)
        is_branch = self.structure.is_a(*BRANCHES, WHILE)
        self.stateful_branch = is_branch & queries.attribute_is(program, "is_stateless", False)
        self.order: list[int] = []  # the rows of the new program
        self.origins: dict[int, int] = {}  # for each added row, the island that it was made for
        self.replaced: dict[int, int] = {}  # old values, and those that take their place
        self.exits: dict[int, list[int]] = {}  # for a result of an old island, the nodes that its users must wait for
        self.maker: dict[int, int] = {}  # for a new value, its node

    def run(self) -> Program:
        structure = self.structure
        done = 0
        for function in row(structure.children, len(structure) - 1).tolist():
            if structure.type_of(function) != FUNCTION or structure.body(function) < 0:
                continue
            graph = int(structure.body_graph[function])
            if graph < 0:
                op = Op(self.program, function)
                raise op.error(
                    f"the islands of {op} cannot be broken up: expected its body to be one graph and a return"
                )
            self.order += range(done, structure.first[graph])
            self.rewrite(graph)
            done = graph
        return edits.finished(self.program, self.draft, [*self.order, *range(done, len(structure))])

    def rewrite(self, graph: int) -> None:
        """The fetch also waits for each stateful branch or loop, so that pruning keeps it."""
        structure = self.structure
        branches: list[int] = []
        for node in row(structure.children, graph).tolist():
            inner = structure.wrapped[node]
            if structure.type_of(node) == FETCH:
                self.keep(node, branches)
            elif structure.type_of(node) != ISLAND or inner != node:
                self.keep(node)
                if self.stateful_branch[inner]:
                    branches.append(self.control_of(node))
            elif structure.first[node] == node - 1:
                self.fill(node)
            else:
                branches += [control for op, control in self.split(node).items() if self.stateful_branch[op]]

    def split(self, island: int) -> dict[int, int]:
        """Replace an island of several ops. Return the node of each."""
        structure = self.structure
        entry = self.entry(island)
        nodes: dict[int, int] = {}
        followed = set()  # the ops that a later one waits for, or takes data from
        for op in row(structure.children, island)[:-1].tolist():
            before = [other for other in row(self.predecessors, op).tolist() if other != op]
            inputs = [other for other in structure.definer[self.operands(op)].tolist() if other in nodes]
            waits = [nodes[other] for other in before]
            if not before and (self.stateful_branch[op] or not inputs):
                waits = entry
            nodes[op] = self.move(op, waits, island)
            followed.update(before)
            followed.update(other for other in inputs if not self.stateful_branch[other])
        (end,) = self.joined([node for op, node in nodes.items() if op not in followed], island)
        for result, yielded in zip(row(structure.results, island).tolist(), self.operands(island - 1)):
            self.replaced[result] = self.replaced.get(yielded, yielded)
            self.exits[result] = [*self.exits.get(yielded, ()), end]
        self.replaced[self.control_of(island)] = end
        return nodes

    def entry(self, island: int) -> list[int]:
        """What an island waited for, and the islands whose values it only hands on."""
        structure = self.structure
        waits = self.operands(island)
        for definer in structure.definer[self.operands(island - 1)].tolist():
            if definer >= 0 and structure.parent[definer] != island:
                if structure.type_of(definer) != ISLAND:
                    raise Op(self.program, island).error(
                        "this island cannot be broken up, as it yields a value from an op that is no island: "
                        "expected a tf.Identity of that value instead"
                    )
                waits.append(self.control_of(definer))
        return self.joined(self.renewed(waits), island)

    def fill(self, island: int) -> None:
        """An island that only yields gets an op that hands those values on."""
        yielded = self.operands(island - 1)
        waits = self.renewed(self.operands(island)) + self.exits_of(yielded)
        op_type = {0: "tf.NoOp", 1: "tf.Identity"}.get(len(yielded), "tf.IdentityN")
        made = self.add(op_type, self.renewed(yielded), waits, island)
        self.replaced.update(zip(row(self.structure.results, island).tolist(), made))

    def keep(self, node: int, also: Sequence[int] = ()) -> None:
        waits = self.carry_over(node)
        operands = self.renewed(self.operands(node))
        present = {self.maker.get(value, value) for value in operands}
        extra = [control for control in waits if control not in present]
        extra += [control for control in also if control not in operands]
        if extra:
            self.draft.set_operands(node, operands + list(dict.fromkeys(extra)))

    def carry_over(self, op: int) -> list[int]:
        """Keep an op and its contents, with their operands replaced. Return the exits that it must now wait for."""
        waits = []
        for inner in range(self.structure.first[op], op + 1):
            old = self.operands(inner)
            if any(value in self.replaced for value in old):
                self.draft.set_operands(inner, self.renewed(old))
                waits += self.exits_of(old)
            self.order.append(inner)
        return waits

    def move(self, op: int, waits: list[int], island: int) -> int:
        """Put an op in an island of its own."""
        block = self.draft.block()
        results = row(self.structure.results, op).tolist()
        self.draft.move(op, block)
        made = self.wrap(block, results, waits + self.carry_over(op), island, int(self.structure.ops.location[op]))
        self.replaced.update(zip(results, made))
        return made[-1]

    def joined(self, nodes: list[int], island: int) -> list[int]:
        return [self.add("tf.NoOp", (), nodes, island)[-1]] if len(nodes) > 1 else nodes

    def add(self, op_type: str, values: Sequence[int], waits: Iterable[int], island: int) -> range:
        block = self.draft.block()
        results = self.draft.typed_values([*map(self.draft.type_of, values)])
        self.emit(self.draft.op(op_type, block, values, results), island)
        return self.wrap(block, results, waits, island, 0)

    def wrap(self, block: int, results: Sequence[int], waits: Iterable[int], island: int, location: int) -> range:
        """Finish a new island around the op that was last put in a block."""
        draft = self.draft
        self.emit(draft.op(YIELD, block, results, location=location), island)
        made = draft.typed_values([*map(draft.type_of, results), CONTROL])
        outer = self.structure.ops.block[island]
        operands = list(dict.fromkeys(waits))
        self.emit(draft.op(ISLAND, outer, operands, made, location=location, regions=[[block]]), island)
        self.maker.update(dict.fromkeys(made, made[-1]))
        return made

    def emit(self, new: int, island: int) -> None:
        self.order.append(new)
        self.origins[new] = island

    def operands(self, op: int) -> list[int]:
        return row(self.structure.operands, op).tolist()

    def control_of(self, node: int) -> int:
        return int(self.structure.results.hi[node]) - 1

    def renewed(self, values: list[int]) -> list[int]:
        return [self.replaced.get(value, value) for value in values]

    def exits_of(self, values: list[int]) -> list[int]:
        return [node for value in values for node in self.exits.get(value, ())]


class Islands(Shown):
    """`program` is `original` with one op in each island."""

    def __init__(self, program: Program, as_tensorflow: bool) -> None:
        splitter = Splitter(program, as_tensorflow)
        self.original = program
        self.program = splitter.run()
        self._origins = [splitter.origins.get(op, op) for op in splitter.order]

    def origin(self, op: object) -> Op:
        """An op of the new program in the original: the same op, or for one that was added, the island it is for."""
        place = lookup.op_row(self.program, op)
        return Op(self.original, self._origins[place]) if place < len(self._origins) else self.original[op]

    def __repr__(self) -> str:
        before, after = (int(program.structure.is_a(ISLAND).sum()) for program in (self.original, self.program))
        return f"Islands: {before:,} broken up into {after:,}"


def break_up_islands(program: Program, *, as_tensorflow: bool = False) -> Islands:
    """Give each op an island of its own, with control edges for the order that its effects need.

    This is how an order that was implied by the text becomes one that TensorFlow's executor can see. Every function
    must be one graph and a return. The effects that TensorFlow's analysis overlooks keep their order
    too, unless `as_tensorflow` is set.

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> v = g.variable("v")
    >>> write = g.AssignVariableOp(v, 1.0, name="write")
    >>> read = g.ReadVariableOp(v, name="read")
    >>> tk.break_up_islands(g.build(read, form="island")).program[read].parent.operands
    [^write]
    """
    return Islands(queries.checked(program), as_tensorflow)
