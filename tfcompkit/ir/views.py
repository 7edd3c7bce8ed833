"""Op, Value and Block: light views onto a program's columns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tfcompkit.ir import purity, queries, syntax
from tfcompkit.ir.arrays import Ints, row
from tfcompkit.ir.errors import InputError, printable
from tfcompkit.ir.facts import OpFacts
from tfcompkit.ir.op_types import FUNCTION
from tfcompkit.ir.structure import Structure
from tfcompkit.ir.types import Type

if TYPE_CHECKING:
    from tfcompkit.ir.program import Program


@dataclass(frozen=True, eq=False, repr=False)
class View:
    """Two views are equal if they show the same thing, in the same program or in another version of it."""

    program: Program
    index: int  # in the arrays of this version of the program: an op's row, or a value's or a block's number

    @property
    def structure(self) -> Structure:
        return self.program.structure

    @property
    def identity(self) -> int:
        return self.index

    def _ops(self, rows: Ints) -> list[Op]:
        return [Op(self.program, op) for op in dict.fromkeys(rows.tolist())]

    def __eq__(self, other: object) -> bool:
        related = isinstance(other, type(self)) and other.structure.lineage is self.structure.lineage
        return related and isinstance(other, View) and other.identity == self.identity

    def __hash__(self) -> int:
        return hash(self.identity)


class Op(View):
    """One op of a program. It is accepted by every later version of that program that still holds it.

    Its `index` is its row in the arrays of `program.graph`, and differs from version to version.

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> program = g.build(g.Neg(g.arg("x"), name="a"), g.Abs(g.arg("y"), name="b"))
    >>> program["a"].type, program["a"].inputs, program["a"].fetched
    ('tf.Neg', [x], True)
    """

    @property
    def identity(self) -> int:
        return int(self.structure.ops.id[self.index])

    @property
    def name(self) -> str:
        """Unique in the program and kept through edits: its node name, or else its type, numbered if need be."""
        return self.structure.lineage.names[self.identity]

    @property
    def node(self) -> str:
        """Its name in the graph that it came from, which is unique only within its function; else its `name`."""
        return self.structure.lineage.node_name(self.structure.ops.location[self.index]) or self.name

    @property
    def type(self) -> str:
        """Such as "tf.AddV2" or "hlo.send"."""
        return self.structure.type_of(self.index)

    @property
    def operands(self) -> list[Value]:
        """The values that it takes, each as the op that computes it has it: islands are seen through."""
        values = self.program.graph.origin[row(self.structure.operands, self.index)]
        return [Value(self.program, value) for value in values.tolist()]

    @property
    def results(self) -> list[Value]:
        return [Value(self.program, value) for value in row(self.structure.results, self.index).tolist()]

    @property
    def inputs(self) -> list[Op | Value]:
        """For each data operand, the op that computes it, or else the argument that it is. Islands are seen through."""
        return [value.op or value for value in self.operands if value.type != syntax.CONTROL]

    @property
    def control_inputs(self) -> list[Op]:
        """The ops from which it has a control edge."""
        return self._ops(row(self.program.graph.control_inputs, self.index))

    @property
    def users(self) -> list[Op]:
        """The ops that take one of its results as data. For the return, see `fetched` or a result's `users`."""
        return self._ops(row(self.program.graph.users, self.index))

    @property
    def fetched(self) -> bool:
        """Whether its function returns one of its results, or waits for it."""
        return bool(self.program.graph.is_fetched[self.index])

    @property
    def attrs(self) -> dict[str, Any]:
        """Its attributes and properties as Python values; a tensor, type or symbol stays `Raw` text."""
        texts = queries.attribute_texts(self.program, self.index)
        return {key: self.structure.lineage.decode(text) for key, text in texts.items()}

    @property
    def facts(self) -> OpFacts:
        """What it declares, under this program's landmarks and overlays."""
        return self.program.facts.of(self.type, self.identity)

    @property
    def is_pure(self) -> bool:
        """Whether its results follow from its operands and attributes alone, and it does nothing else."""
        return bool(purity.pure_ops(self.program)[self.index])

    @property
    def block(self) -> Block | None:
        """The block that it stands in. If it is alone in an island, that is the graph's. None for the top module."""
        block = int(self.structure.ops.block[self.structure.nodes[self.index]])
        return Block(self.program, block) if block >= 0 else None

    @property
    def regions(self) -> list[list[Block]]:
        regions: list[list[Block]] = [[] for _ in range(self.structure.ops.regions[self.index])]
        for block in row(self.structure.op_blocks, self.index).tolist():
            regions[self.structure.blocks.region[block]].append(Block(self.program, block))
        return regions

    @property
    def parent(self) -> Op | None:
        parent = int(self.structure.parent[self.index])
        return Op(self.program, parent) if parent >= 0 else None

    @property
    def function(self) -> Op | None:
        function = Op(self.program, int(self.structure.function[self.index]))
        return function if function.type == FUNCTION else None

    @property
    def line(self) -> int | None:
        """Its line in the text that was loaded; None if it was built or added."""
        offset = int(self.structure.ops.offset[self.index])
        source = self.structure.lineage.source
        return source.line_of(offset) if source and offset >= 0 else None

    @property
    def python_line(self) -> str | None:
        """The `file:line` of Python that made it, if the dump has debug information."""
        location = self.structure.ops.location[self.index]
        attributes = self.program.attribute_sets[self.index]
        return self.structure.lineage.python_line(location, attributes)

    def walk(self) -> list[Op]:
        """Its contents at any depth in post-order, and last itself: the order in which TensorFlow numbers ops."""
        return [Op(self.program, op) for op in range(self.structure.first[self.index], self.index + 1)]

    def error(self, message: str) -> InputError:
        offset = int(self.structure.ops.offset[self.index])
        source = self.structure.lineage.source
        return source.error(offset, message) if source and offset >= 0 else InputError(f"{self.name}: {message}")

    def __repr__(self) -> str:
        return printable(self.name)


class Value(View):
    """A result of an op, or an argument of a function or region.

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> program = g.build(g.Neg(g.arg("x"), name="a"), g.Abs(g.arg("y"), name="b"))
    >>> value = program["b"].operands[0]
    >>> value.name, value.op, value.position
    ('y', None, 1)
    """

    shape: tuple[int | None, ...] | None  # as inferred, where `type.shape` is as declared; the package supplies it

    @property
    def identity(self) -> int:
        definer = self.structure.definer[self.index]
        if definer < 0:
            return -1 - self.index
        return (int(self.structure.ops.id[definer]) << 32) + self.position

    @property
    def type(self) -> Type:
        """Its text, such as "tensor<2xf32>", which also has a `dtype`, a `shape` and `nbytes`."""
        return self.structure.lineage.value_type(int(self.structure.value_type[self.index]))

    @property
    def is_data(self) -> bool:
        """False for the values that stand for control edges, and for a NextIteration's back edge."""
        return bool(self.structure.is_data[self.index])

    @property
    def op(self) -> Op | None:
        """The op whose result it is; None for an argument. A control edge from an island of one op is that op's."""
        definer = int(self.structure.definer[self.index])
        if definer < 0:
            return None
        return Op(self.program, definer) if self.is_data else op_at(self.program, definer)

    @property
    def position(self) -> int:
        """Which result of its op, or which argument of its block."""
        structure = self.structure
        definer = structure.definer[self.index]
        first = structure.results.lo[definer] if definer >= 0 else structure.arguments.lo[structure.home[self.index]]
        return self.index - int(first)

    @property
    def users(self) -> list[Op]:
        """The ops that take it as data. The return of a function or a region is among them."""
        graph = self.program.graph
        return self._ops(row(graph.value_users, graph.origin[self.index]))

    @property
    def owner(self) -> Op:
        """The op in whose region it is defined: for a function's argument, the function."""
        return Op(self.program, int(self.structure.owner[self.structure.home[self.index]]))

    @property
    def function(self) -> Op | None:
        return self.owner.function

    @property
    def node(self) -> str:
        """The name of the node that it comes from in a graph; else its `name`."""
        lineage = self.structure.lineage
        location = self.structure.argument_location.get(self.index, 0)
        return self.op.node if self.op else lineage.node_name(location) or self.name

    @property
    def name(self) -> str:
        """An argument's name, or its op's name with `:k` for a result after the first."""
        structure = self.structure
        if self.op:
            op = op_at(self.program, self.op.index)
            if self.type == syntax.CONTROL:
                return f"^{op.name}"
            return f"{op.name}:{self.position}" if self.position else op.name
        owner = int(structure.owner[structure.home[self.index]])
        given = queries.given_names(self.program, owner).get(self.position)
        return given or structure.value_name[self.index].lstrip("%") or f"arg{self.position}"

    def __repr__(self) -> str:
        return printable(self.name)


def op_at(program: Program, row: int | np.integer[Any]) -> Op:
    """The op that a row stands for: for an island of one op, that op."""
    return Op(program, int(program.structure.wrapped[row]))


def thing_at(program: Program, node: int) -> Op | Value:
    """Where ops and arguments are numbered together, the values come after the rows."""
    size = len(program.structure)
    return Op(program, node) if node < size else Value(program, node - size)


class Block(View):
    """A list of ops, with the arguments that it takes."""

    @property
    def arguments(self) -> list[Value]:
        return [Value(self.program, value) for value in row(self.structure.arguments, self.index).tolist()]

    @property
    def ops(self) -> list[Op]:
        return self._ops(row(self.structure.block_ops, self.index))

    def __repr__(self) -> str:
        return f"Block({self.ops})"
