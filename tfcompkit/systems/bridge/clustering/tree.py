"""A program as a tree that can be changed in place, for passes that make regions and move ops into them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from tfcompkit.ir import edits
from tfcompkit.ir.arrays import Ragged
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import Attributes

NOWHERE = -1


@dataclass(eq=False, slots=True)
class Node:
    """An op. Values and blocks go by their numbers. `origin` is its row, or for a new op that of the one it is for."""

    row: int
    origin: int
    type: str
    block: int
    operands: list[int]
    results: list[int]
    regions: list[int]
    attributes: Attributes = field(repr=False)


def lists_of(lists: Ragged) -> list[list[int]]:
    items = lists.items.tolist()
    return [items[lo:hi] for lo, hi in zip(lists.lo.tolist(), lists.hi.tolist())]


class Tree:
    """`nodes` has the program's ops by row, and then the new ones."""

    def __init__(self, program: Program) -> None:
        structure = program.structure
        self.program = program
        self.draft = edits.draft_of(program)
        self.nodes: list[Node] = []
        self.definer: dict[int, Node] = {}
        self.owner: dict[int, Node] = {}  # by block
        self._users = defaultdict[int, dict[Node, None]](dict)
        self._contents = defaultdict[int, list[Node]](list)  # by block, with any that have since left it
        lineage = structure.lineage
        self._decode = cache(lineage.decode)
        types = [lineage.op_types[number] for number in structure.ops.type.tolist()]
        attributes = [lineage.attributes[number] for number in program.attribute_sets.tolist()]
        parts = map(lists_of, (structure.operands, structure.results, structure.op_blocks))
        for row, columns in enumerate(zip(types, structure.ops.block.tolist(), *parts, attributes)):
            self._enter(Node(row, row, *columns))
        self.module = self.nodes[-1]

    def _enter(self, op: Node) -> None:
        self.nodes.append(op)
        self._contents[op.block].append(op)
        for value in op.results:
            self.definer[value] = op
        for block in op.regions:
            self.owner[block] = op
        for value in op.operands:
            self._users[value][op] = None

    def ops(self, block: int) -> list[Node]:
        return [op for op in self._contents[block] if op.block == block]

    def walk(self, op: Node) -> list[Node]:
        """Its contents at any depth in post-order, and last itself."""
        if not op.regions:
            return [op]
        found = []
        pending = [op]
        while pending:
            found.append(pending.pop())
            for block in found[-1].regions:
                pending += self.ops(block)
        return found[::-1]

    def holder(self, op: Node | None, block: int) -> Node | None:
        """The op of that block that is this one or holds it."""
        while op and op.block != block:
            op = self.owner.get(op.block)
        return op

    def users(self, value: int) -> list[Node]:
        return list(self._users[value])

    def attribute(self, op: Node, key: str, default: Any = None) -> Any:
        text = op.attributes.texts.get(key)
        return default if text is None else self._decode(text)

    def set_attributes(self, op: Node, texts: Mapping[str, str]) -> None:
        if texts != op.attributes.texts:
            op.attributes = op.attributes._replace(texts=texts, properties=op.attributes.properties.intersection(texts))
            self.draft.set_attributes(op.row, self.draft.lineage.add_attributes(op.attributes))

    def replace_uses(self, new: Mapping[int, int], users: Iterable[Node] | None = None) -> None:
        """Give these users, by default all, the new value in place of each old one."""
        if users is None:
            users = [user for old in new for user in self._users[old]]
        for user in dict.fromkeys(users):
            self.set_operands(user, [new.get(value, value) for value in user.operands])

    def set_operands(self, op: Node, operands: list[int]) -> None:
        for value in op.operands:
            self._users[value].pop(op, None)
        for value in operands:
            self._users[value][op] = None
        op.operands = operands

    def add(
        self,
        op_type: str,
        origin: Node,
        operands: Sequence[int] = (),
        types: Sequence[str] = (),
        body: int | None = None,
        attributes: Attributes | None = None,
    ) -> Node:
        """A new op, which is in no block until one is filled with it."""
        attributes = attributes or Attributes({})
        results = self.draft.typed_values(types)
        regions = [] if body is None else [body]
        number = self.draft.lineage.add_attributes(attributes)
        row = self.draft.op(op_type, NOWHERE, (), results, number, regions=[[block] for block in regions])
        self._enter(Node(row, origin.origin, op_type, NOWHERE, [*operands], [*results], regions, attributes))
        return self.nodes[-1]

    def types(self, values: Iterable[int]) -> list[str]:
        return [self.draft.type_of(value) for value in values]

    def fill(self, block: int, ops: Iterable[Node]) -> None:
        """Make these the ops of a block, in this order."""
        self._contents[block] = list(ops)
        for op in self._contents[block]:
            op.block = block

    def erase(self, op: Node) -> None:
        for inner in self.walk(op):
            self.set_operands(inner, [])
        op.block = NOWHERE

    def finished(self) -> Program:
        ops = self.walk(self.module)
        for op in ops:
            self.draft.move(op.row, op.block)
            self.draft.set_operands(op.row, op.operands)
        return edits.finished(self.program, self.draft, [op.row for op in ops])
