"""Breaking up islands: one op per island, with effect edges as control edges. (TensorFlow's breakup-islands.cc)"""

from collections.abc import Iterable, Sequence
from itertools import chain

from tfcompkit.explain.why import Shown
from tfcompkit.ir import edits, lookup, queries
from tfcompkit.ir.kernel import row, where
from tfcompkit.ir.op_types import FETCH, FUNCTION, GRAPH, ISLAND, YIELD
from tfcompkit.ir.program import Program
from tfcompkit.ir.syntax import CONTROL
from tfcompkit.ir.views import Op
from tfcompkit.systems.effects.implied_order import implied_order, tensorflows_order


class Splitter:
    """Rewrites graphs node by node. A node is referred to by its control result."""

    def __init__(self, program: Program, as_tensorflow: bool) -> None:
        self.program, self.structure, self.draft = program, program.structure, edits.draft_of(program)
        self.predecessors = (tensorflows_order if as_tensorflow else implied_order)(program).predecessors
        is_branch = self.structure.is_a("tf.If", "tf.Case", "tf.While")
        self.stateful_branch = is_branch & queries.attribute_is(program, "is_stateless", False)
        self.order: list[int] = []  # the rows of the new program
        self.origins: dict[int, int] = {}  # for each added row, the island that it was made for
        self.replaced: dict[int, int] = {}  # old values, and those that take their place
        self.exits: dict[int, list[int]] = {}  # for a result of an old island, the nodes that its users must wait for
        self.maker: dict[int, int] = {}  # for a new value, its node

    def operands(self, op: int) -> list[int]:
        return row(self.structure.operands, op).tolist()

    def carry_over(self, op: int) -> list[int]:
        """Keep an op and its contents, with their operands replaced. Return the exits that it must now wait for."""
        waits = []
        for inner in range(self.structure.first[op], op + 1):
            old = self.operands(inner)
            if any(value in self.replaced for value in old):
                self.draft.set_operands(inner, [self.replaced.get(value, value) for value in old])
                waits += [node for value in old for node in self.exits.get(value, ())]
            self.order.append(inner)
        return waits

    def keep(self, node: int, also: Sequence[int] = ()) -> None:
        waits, operands = self.carry_over(node), [self.replaced.get(value, value) for value in self.operands(node)]
        present = {self.maker.get(value, value) for value in operands}
        extra = [control for control in waits if control not in present] + [c for c in also if c not in operands]
        if extra:
            self.draft.set_operands(node, operands + list(dict.fromkeys(extra)))

    def wrap(self, inner: int, results: Sequence[int], waits: Iterable[int], old: int, location: int) -> range:
        """Finish a new island around the op that was last put in the block `inner`."""
        draft, start = self.draft, self.draft.size
        draft.op(YIELD, inner, results, location=location)
        made = draft.typed_values([*map(draft.type_of, results), CONTROL])
        draft.op(
            ISLAND, self.structure.ops.block[old], list(dict.fromkeys(waits)), made, 0, location, regions=[[inner]]
        )
        self.order += [start, start + 1]
        self.origins.update({start: old, start + 1: old})
        self.maker.update(dict.fromkeys(made, made[-1]))
        return made

    def add(self, op_type: str, values: Sequence[int], waits: Iterable[int], old: int) -> range:
        inner, results = self.draft.block(), self.draft.typed_values([*map(self.draft.type_of, values)])
        self.order.append(self.draft.op(op_type, inner, values, results))
        self.origins[self.order[-1]] = old
        return self.wrap(inner, results, waits, old, 0)

    def joined(self, nodes: list[int], old: int) -> list[int]:
        return [self.add("tf.NoOp", (), nodes, old)[-1]] if len(nodes) > 1 else nodes

    def fill(self, island: int) -> None:
        """An island that only yields gets an op that hands those values on."""
        yielded = self.operands(island - 1)
        waits = [self.replaced.get(value, value) for value in self.operands(island)]
        waits += [node for value in yielded for node in self.exits.get(value, ())]
        op_type = ("tf.NoOp", "tf.Identity", "tf.IdentityN")[min(len(yielded), 2)]
        made = self.add(op_type, [self.replaced.get(value, value) for value in yielded], waits, island)
        self.replaced.update(zip(row(self.structure.results, island).tolist(), made))

    def entry(self, island: int) -> list[int]:
        structure, waits = self.structure, self.operands(island)
        for definer in structure.definer[self.operands(island - 1)].tolist():
            if definer >= 0 and structure.parent[definer] != island:
                if structure.type_of(definer) != ISLAND:
                    message = (
                        "yields a value from an op that is no island: expected a tf.Identity of that value instead"
                    )
                    raise Op(self.program, island).error(f"this island cannot be broken up, as it {message}")
                waits.append(int(structure.results.hi[definer]) - 1)
        return self.joined([self.replaced.get(value, value) for value in waits], island)

    def split(self, island: int) -> dict[int, int]:
        """Replace an island of several ops. Return the node of each."""
        structure, entry = self.structure, self.entry(island)
        nodes, followed = dict[int, int](), set[int]()
        for op in row(structure.children, island)[:-1].tolist():
            before = [other for other in row(self.predecessors, op).tolist() if other != op]
            inputs = [other for other in structure.definer[self.operands(op)].tolist() if other in nodes]
            followed.update(before, (other for other in inputs if not self.stateful_branch[other]))
            waits = [nodes[other] for other in before] or (entry if self.stateful_branch[op] or not inputs else [])
            inner, results = self.draft.block(), row(structure.results, op).tolist()
            self.draft.move(op, inner)
            made = self.wrap(inner, results, waits + self.carry_over(op), island, int(structure.ops.location[op]))
            self.replaced.update(zip(results, made))
            nodes[op] = made[-1]
        (end,) = self.joined([node for op, node in nodes.items() if op not in followed], island)
        *results, control = row(structure.results, island).tolist()
        for result, yielded in zip(results, self.operands(island - 1)):
            self.replaced[result], self.exits[result] = (
                self.replaced.get(yielded, yielded),
                [*self.exits.get(yielded, ()), end],
            )
        self.replaced[control] = end
        return nodes

    def graph(self, graph: int) -> None:
        structure, branches = self.structure, list[int]()
        for node in row(structure.children, graph).tolist():
            op_type, inner = structure.type_of(node), int(structure.wrapped[node])
            if op_type != ISLAND or inner != node:
                self.keep(node, branches if op_type == FETCH else ())
                branches += [int(structure.results.hi[node]) - 1] * bool(self.stateful_branch[inner])
            elif structure.first[node] == node - 1:
                self.fill(node)
            else:
                branches += [control for op, control in self.split(node).items() if self.stateful_branch[op]]

    def run(self) -> Program:
        structure, done = self.structure, 0
        has_body, outermost = structure.op_blocks.hi > structure.op_blocks.lo, structure.parent == len(structure) - 1
        for function in where(structure.is_a(FUNCTION) & has_body & outermost).tolist():
            graph, *rest = row(structure.children, function).tolist()
            if structure.type_of(graph) != GRAPH or len(rest) != 1:
                name = Op(self.program, function)
                raise name.error(
                    f"the islands of {name} cannot be broken up: expected its body to be one graph and a return"
                )
            self.order += range(done, structure.first[graph])
            self.graph(graph)
            done = graph
        return edits.finished(self.program, self.draft, list(chain(self.order, range(done, len(structure)))))


class Islands(Shown):
    """`program` is `original` with one op in each island."""

    def __init__(self, program: Program, as_tensorflow: bool) -> None:
        splitter = Splitter(program, as_tensorflow)
        self.original, self.program = program, splitter.run()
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
    must be one graph and a return. An op whose effects TensorFlow's analysis overlooks keeps its place among the
    others, unless `as_tensorflow` is set.

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> v = g.variable("v")
    >>> write = g.AssignVariableOp(v, 1.0, name="write")
    >>> read = g.ReadVariableOp(v, name="read")
    >>> tk.break_up_islands(g.build(read, form="island")).program[read].parent.operands
    [^write]
    """
    return Islands(queries.checked(program), as_tensorflow)
