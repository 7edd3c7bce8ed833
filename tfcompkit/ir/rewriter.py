"""The rewriter: changes to a program, gathered and then made at once, in time linear in its size.

It works on the numbers of values. An op that is alone in an island goes by the island's results, as its users see it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tfcompkit.ir import lookup, queries
from tfcompkit.ir.arrays import Flags, flattened, row, where
from tfcompkit.ir.errors import InputError, printable
from tfcompkit.ir.island_results import IslandResults
from tfcompkit.ir.op_types import FETCH, FUNCTION, ISLAND, MODULE, RETURN, SCAFFOLDING
from tfcompkit.ir.reorder import in_order
from tfcompkit.ir.structure import CONTROL_NUMBER
from tfcompkit.ir.views import Op, Value, op_at

if TYPE_CHECKING:
    from tfcompkit.ir.program import Program


@dataclass(frozen=True, eq=False, repr=False)
class Inserted:
    """An op that a rewriter will add. It also stands for its first result, and `op[k]` for result k."""

    name: str
    rewriter: Rewriter
    row: int  # in the draft, past the program's own
    node: int  # that of its island, if it has one
    results: Sequence[int]
    is_result: bool = False

    def __getitem__(self, position: int) -> Inserted:
        return replace(self, results=[self.results[position]], is_result=True)

    def __repr__(self) -> str:
        return printable(self.name)


class Rewriter:
    """Gathers changes to a program of any form, HLO too. `apply` makes them all at once, and checks the result.

    Until then every op is as it was, so a pass can go on reading `program`. Where an op or a value is asked for, give
    it as to `Program`, or give what `insert` returned.

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> x = g.arg("x")
    >>> program = g.build(g.Exp(g.Mul(x, x, name="product")))
    >>> rewriter = tk.Rewriter(program)
    >>> square = rewriter.insert("Square", "x", above="product", name="square")
    >>> rewriter.replace_all_uses("product", square)
    >>> rewriter.erase("product")
    >>> rewriter.apply().ops
    [square, Exp]
    """

    def __init__(self, program: Program) -> None:
        self.program = queries.checked(program, None)
        self._structure = program.structure
        self._dialect = program.dialect_edits(program)
        self._draft = self._dialect.draft
        self._islands = IslandResults(self._structure, self._draft)
        self._replacements: dict[int, int] = {}  # by value
        self._stand_ins: dict[int, Op | Inserted] = {}  # by row
        self._operands: dict[int, list[int]] = {}  # by row, where they were set
        self._inserted: dict[int, Inserted] = {}  # by row
        self._new_values: dict[int, Inserted] = {}
        self._parents: dict[int, int] = {}  # of the new rows
        self._erased: list[int] = []
        self._is_applied = False

    # From what the user gives to rows and values.

    def _op(self, reference: object) -> Op | Inserted:
        if not isinstance(reference, Inserted):
            return op_at(self.program, lookup.op_row(self.program, reference))
        if reference.rewriter is not self:
            raise InputError(f"{reference} was inserted by another rewriter: expected an op of this program")
        return self._inserted[reference.row]

    def _is_op(self, reference: object) -> bool:
        if isinstance(reference, Inserted):
            return not reference.is_result
        return not isinstance(reference, Value) and reference in self.program

    def _results(self, op: Op | Inserted) -> Sequence[int]:
        """With its control value last, if it has one."""
        if isinstance(op, Inserted):
            return op.results
        node = self._structure.node(op.index)
        return range(self._structure.results.lo[node], self._structure.results.hi[node])

    def _is_control(self, value: int) -> bool:
        return self._draft.value_type[value] == CONTROL_NUMBER

    def _data(self, values: Iterable[int]) -> list[int]:
        return [value for value in values if not self._is_control(value)]

    def _value(self, reference: object, near: int = -1) -> int:
        if not isinstance(reference, Inserted):
            return self._islands.outer(lookup.value_number(self.program, reference, near))
        self._op(reference)
        if not self._data(reference.results):
            raise InputError(f"{reference.name} has no result: expected an op with one")
        return reference.results[0]

    def _view(self, value: int) -> Value | Inserted:
        return self._new_values.get(value) or Value(self.program, int(self.program.graph.origin[value]))

    def _typed(self, values: Iterable[int]) -> list[tuple[str, int]]:
        return [(self._view(value).name, value) for value in values]

    def _operands_of(self, op: int) -> list[int]:
        if op not in self._operands:
            self._operands[op] = row(self._structure.operands, op).tolist()
        return self._operands[op]

    def _latest(self, value: int) -> int:
        chain = []
        while value in self._replacements:
            chain.append(value)
            value = self._replacements[value]
        for passed in chain:
            self._replacements[passed] = value
        return value

    def _latest_op(self, op: Op | Inserted) -> Op | Inserted:
        while _row(op) in self._stand_ins:
            op = self._stand_ins[_row(op)]
        return op

    # The changes.

    def latest(self, thing: Op | Value) -> Op | Value | Inserted:
        """What stands for an op or a value after the replacements so far: itself, if nothing has replaced it."""
        if isinstance(thing, Value):
            value = self._value(thing)
            return self._view(self._latest(value)) if value in self._replacements else thing
        return self._latest_op(self._op(thing))

    def replace_all_uses(self, old: object, new: object) -> None:
        """Make whatever uses or returns `old` take `new`, which must have its dtype (in HLO, its shape).

        Of two ops, each result replaces its like, and what waited for the old op waits for the new. `new` itself and
        inserted ops keep their use of `old`, unless that is erased. A user that stands above `new` moves down. An
        inserted op also waits for what the op that it replaces waited for.
        """
        if not (self._is_op(old) and self._is_op(new)):
            values = self._data(self._results(self._op(old))) if self._is_op(old) else [self._value(old)]
            self._replace(values, [self._value(new)], old, new)
            return
        old = self._op(old)
        new = self._op(new)
        olds = self._results(old)
        self._replace(self._data(olds), self._data(self._results(new)), old, new)
        if olds and self._is_control(olds[-1]) and (control := self._control_of(new)) is not None:
            self._replace([olds[-1]], [control], old, new)
        if _row(self._latest_op(new)) != _row(old):
            self._stand_ins.setdefault(_row(old), new)
        if isinstance(old, Op) and isinstance(new, Inserted):
            for earlier in old.control_inputs:
                self.set_control_edge(earlier, new)

    def _replace(self, olds: Sequence[int], news: Sequence[int], old: object, new: object) -> None:
        if len(olds) != len(news):
            raise InputError(f"{new} cannot replace {old}: expected {len(olds)} results, but it gives {len(news)}")
        for before, after in zip(olds, news):
            types = self._draft.type_of(before), self._draft.type_of(after)
            if types[0] != types[1] and not self._dialect.can_replace(before, after):
                raise InputError(f"{new} cannot replace {old}: expected the type {types[0]}, but it has {types[1]}")
            if before != after and self._latest(after) == before:
                raise InputError(f"{new} cannot replace {old}, which has replaced it: expected one to stay")
            if self._replacements.get(before, after) != after:
                raise InputError(f"{old} has been replaced already: expected one replacement, or that of its `latest`")
        for before, after in zip(olds, news):
            if before != after:
                self._replacements[before] = after

    def insert(
        self,
        op_type: str,
        /,
        *operands: object,
        above: object = None,
        below: object = None,
        name: str | None = None,
        **attributes: Any,
    ) -> Inserted:
        """Add an op just `above` or `below` one of the program's, or else at the end of the main function.

        Attributes, and `types=` or in HLO `shape=`, are as for `Program.with_op`.
        """
        anchor = self._anchor(above, below)
        typed = self._typed(self._value(operand, anchor) for operand in operands)
        op, node, results = self._dialect.add(op_type, typed, attributes, name, anchor, below is not None)
        inserted = self._inserted[op] = Inserted(name or op_type, self, op, node, results)
        self._operands[node] = []
        self._operands[op] = [value for _, value in typed]
        self._parents[op] = self._parents[node] = int(self._structure.parent[anchor])
        for position, value in enumerate(results):
            self._new_values[value] = inserted[position]
            self._islands.add(value, self._parents[node])
        return inserted

    def _anchor(self, above: object, below: object) -> int:
        """The row beside which a new op goes."""
        program = self.program
        structure = self._structure
        if above is not None and below is not None:
            raise InputError("a new op has one place: expected above= or below=, not both")
        if above is None and below is None:
            if program.graph.entry < 0:
                raise InputError("this program has no function to add an op to")
            anchor = int(structure.terminator[structure.body(program.graph.entry)])
        else:
            anchor = structure.node(lookup.op_row(program, below if above is None else above))
        parent = int(structure.parent[anchor])
        if parent < 0 or structure.type_of(parent) == MODULE:
            raise InputError(f"an op cannot be added beside {Op(program, anchor)}: expected an op in a function")
        if below is not None and structure.terminator[structure.ops.block[anchor]] == anchor:
            raise InputError(f"{Op(program, anchor)} ends its block: expected above=, or an earlier op")
        if structure.type_of(anchor) == RETURN and structure.body_graph[parent] >= 0:
            return int(structure.body_graph[parent]) - 1
        return anchor

    def erase(self, *ops: object) -> None:
        """Remove ops of the program, with their control edges. In the end nothing may use or return their results."""
        for op in (lookup.op_row(self.program, op) for op in ops):
            op_type = self._structure.type_of(op)
            if op_type in (*SCAFFOLDING, "hlo.parameter") and op_type not in (FUNCTION, ISLAND):
                raise InputError(f"{Op(self.program, op).name} cannot be removed: the op around it needs it")
            self._erased.append(self._structure.node(op))

    def set_operands(self, op: object, operands: Iterable[object]) -> None:
        """Give an op of the program other data operands. If one is defined later, the op and its users move down."""
        user = lookup.op_row(self.program, op)
        values = [self._value(operand, user) for operand in operands]
        self._dialect.check_operands(user, self._typed(values))
        self._operands[user] = values + [value for value in self._operands_of(user) if self._is_control(value)]

    def set_attrs(self, op: object, /, **attributes: Any) -> None:
        """Set attributes of an op of the program. None removes one."""
        self._dialect.set_attributes(lookup.op_row(self.program, op), attributes)

    def _node(self, op: Op | Inserted) -> int | None:
        """The row that has its control edges: its own, or that of the node of a graph that holds it."""
        if isinstance(op, Inserted) and op.results and self._is_control(op.results[-1]):
            return op.node
        return self._dialect.node_around(op.index if isinstance(op, Op) else self._parents[op.row])

    def _control_of(self, op: Op | Inserted) -> int | None:
        node = self._node(op)
        if node is None:
            return None
        results = self._results(op if node in self._parents else Op(self.program, node))
        return results[-1] if results else None

    def _parent(self, op: int) -> int:
        return self._parents[op] if op in self._parents else int(self._structure.parent[op])

    def set_control_edge(self, before: object, after: object, present: bool = True) -> None:
        """Make one node of a graph, or one HLO instruction, wait for another; or no longer."""
        before = self._op(before)
        after = self._op(after)
        source = self._node(before)
        target = self._node(after)
        control = self._control_of(before)
        if source is None or target is None:
            name = before.name if source is None else after.name
            raise InputError(f"{name} is not in a graph, and only the nodes of a graph have control edges")
        if control is None or source == target or self._parent(source) != self._parent(target):
            raise InputError(f"{after.name} cannot wait for {before.name}: expected two different nodes of one graph")
        operands = self._operands_of(target)
        if not present and control not in operands:
            raise InputError(f"there is no control edge from {before.name} to {after.name}")
        operands[:] = [value for value in operands if value != control]
        if present:
            operands.append(control)

    # Making them.

    def apply(self) -> Program:
        """The new program. The old one is as it was."""
        if self._is_applied:
            raise InputError("this rewriter has been applied: expected a new one, on the program that it gave")
        self._is_applied = True
        structure = self._structure
        is_moving = self._is_gone[: len(structure.value_type)].copy()
        is_moving[[value for value in self._replacements if value < len(is_moving)]] = True
        values, users = flattened(structure.operands, where(self._is_kept))
        for user in np.unique(users[is_moving[values]]).tolist():
            self._operands_of(user)
        for user, operands in self._operands.items():
            if user in self._parents or self._is_kept[user]:
                self._operands[user] = self._final_operands(user, operands)
        self._islands.finish(self._operands)
        return self._dialect.verified(in_order(self._dialect.built(where(~self._is_kept))))

    @cached_property
    def _is_kept(self) -> Flags:
        """Per row."""
        is_kept = np.ones(len(self._structure), bool)
        for node in self._erased:
            is_kept[self._structure.first[node] : node + 1] = False
        for op, parent in self._parents.items():
            if op in self._inserted and not is_kept[parent]:
                raise InputError(f"{self._inserted[op].name} was inserted in {Op(self.program, parent)}, now erased")
        return is_kept

    @cached_property
    def _is_gone(self) -> Flags:
        """Per value."""
        is_gone = np.zeros(len(self._draft.value_type), bool)
        is_gone[flattened(self._structure.results, where(~self._is_kept))[0]] = True
        return is_gone

    def _final_operands(self, user: int, operands: Sequence[int]) -> list[int]:
        is_new = user in self._parents
        own_results = () if is_new else self._results(Op(self.program, user))
        data = []
        controls = []
        for given in operands:
            value = self._latest(given)
            if value in own_results or (is_new and not self._is_gone[given]):
                value = given
            if self._is_control(value):
                if not self._is_gone[value]:
                    controls.append(value)
            elif self._is_gone[value]:
                raise self._still_used(value, user)
            else:
                data.append(self._islands.seen_from(value, self._parent(user)))
        return [*data, *dict.fromkeys(controls)]

    def _still_used(self, value: int, user: int) -> InputError:
        taker = self._inserted.get(user) or Op(self.program, user)
        if isinstance(taker, Op) and taker.type in (FETCH, RETURN):
            name = op_at(self.program, self._structure.definer[value]).name
            return InputError(
                f"{name} is fetched, so {taker.function} would lose a result: "
                f"stop fetching it first, with with_fetch({name!r}, False)"
            )
        return InputError(
            f"{self._view(value).name} is an operand of {taker.name}: "
            "remove that op too, or give it another operand first"
        )


def _row(op: Op | Inserted) -> int:
    return op.row if isinstance(op, Inserted) else op.index
