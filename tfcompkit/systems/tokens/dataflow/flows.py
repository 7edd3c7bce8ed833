"""Which position takes its value from which: one rule per opcode. A position that no rule covers defines a value.

A rule gets all the instructions with its opcode at once, as an array, and reads as it would for one.
(XLA's hlo_dataflow_analysis.cc, and tuple_points_to_analysis.cc with logical_buffer_analysis.cc)
"""

import re
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from tfcompkit.ir import queries
from tfcompkit.ir.arrays import Flags, Ints, Ragged, flattened, grouped, ints, spanned, take
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes, text
from tfcompkit.ir.hlo.inference import misfit
from tfcompkit.ir.program import Program
from tfcompkit.ir.traversal import reach
from tfcompkit.ir.views import Op
from tfcompkit.systems.tokens.dataflow.positions import Places, positions

ALIAS = re.compile(r"(\{[\d, ]*\})\s*:\s*\(\s*(\d{1,9})\s*,\s*(\{[\d, ]*\})")  # as in {1}: (0, {2})


class Flows:
    """`source[k]` flows into `target[k]`. At a position that `merges`, control flow joins, so SSA gives it a phi."""

    def __init__(self, program: Program, rules: "Rules") -> None:
        self.program = program
        self.positions = positions(program)
        self.defines = np.ones(self.positions.count, bool)
        self.merges = np.zeros(self.positions.count, bool)
        self._sources = [ints([])]
        self._targets = [ints([])]
        for opcode, rule in rules.items():
            ops = hlo.rows_of(program, opcode)
            if len(ops):
                rule(self, ops)

    @cached_property
    def source(self) -> Ints:
        return np.concatenate(self._sources)

    @cached_property
    def target(self) -> Ints:
        return np.concatenate(self._targets)

    def refusal(self, *ops: int) -> InputError:
        """Values cannot be followed through tuples that do not match. This blames the first op whose shape is wrong."""
        faults = ((op, misfit(hlo.site(self.program, op))) for op in ops)
        unexplained = ops[0], "its tuples do not match those that flow into it"
        op, fault = next(((op, fault) for op, fault in faults if fault), unexplained)
        return Op(self.program, op).error(f"values cannot be followed through {Op(self.program, op)}, as {fault}")

    def own(self, ops: Ints) -> Places:
        return self.positions.of(ops)

    def operand(self, ops: Ints, place: Ints | int = 0) -> Places:
        lists = hlo.operand_lists(self.program)
        return self.own(take(lists.items, take(lists.lo, ops) + place))

    def root(self, computations: Ints) -> Places:
        return self.own(hlo.roots(self.program, computations))

    def element(self, places: Places, index: Ints | int) -> Places:
        table = self.positions.table
        slots = take(table.parts.lo, places.shape) + index
        outside = (index < 0) | (slots >= take(table.parts.hi, places.shape))
        if outside.any():
            op = self.positions.op(places.at[outside][0])
            raise self.refusal(op, *hlo.users(self.program, op))
        return Places(places.at + take(table.offsets, slots), take(table.parts.items, slots))

    def add(self, into: Places, source: Places, skip: int = 0, leaves: bool = False, merging: bool = False) -> None:
        """Every position under `into`, but the first `skip`, takes what is at the same path under `source`."""
        table = self.positions.table
        differs = take(table.outline, into.shape) != take(table.outline, source.shape)
        if differs.any():
            taker = self.positions.op(into.at[differs][0])
            giver = self.positions.op(source.at[differs][0])
            raise self.refusal(taker, giver, *hlo.users(self.program, giver))
        sizes = take(table.size, into.shape)
        sources = source.at
        targets = into.at
        if skip or sizes.max(initial=1) > 1:  # there are tuples
            targets = spanned(into.at + skip, sizes - skip)
            sources = targets + np.repeat(source.at - into.at, sizes - skip)
        if leaves:
            is_leaf = np.isin(targets, [leaf for place in zip(*into) for leaf in self.positions.leaves(*place)])
            sources = sources[is_leaf]
            targets = targets[is_leaf]
        self.link(sources, targets)
        if merging:
            self.merges[targets] = True

    def link(self, sources: Ints, targets: Ints) -> None:
        self._sources.append(sources)
        self._targets.append(targets)
        self.defines[targets] = False


Rules = dict[str, Callable[[Flows, Ints], None]]


def _numbered(lists: Ragged, ops: Ints) -> tuple[Ints, Ints, Ints]:
    """Each item of these ops' lists, its op, and its place in the list."""
    items, owners = flattened(lists, ops)
    return items, owners, spanned(np.zeros_like(ops), take(lists.hi, ops) - take(lists.lo, ops))


def _tuple(f: Flows, ops: Ints) -> None:
    operands, tuples, places = _numbered(hlo.operand_lists(f.program), ops)
    f.add(f.element(f.own(tuples), places), f.own(operands))


def _element(f: Flows, ops: Ints) -> None:
    f.add(f.own(ops), f.element(f.operand(ops), hlo.number_column(f.program, ops, "index")))


def _same(f: Flows, ops: Ints) -> None:
    f.add(f.own(ops), f.operand(ops))


def _recv_done(f: Flows, ops: Ints) -> None:
    """Before July 2018 the data was its whole result; since then it is element 0, beside a token."""
    data = f.own(ops) if hlo.is_old(f.program) else f.element(f.own(ops), 0)
    f.add(data, f.element(f.operand(ops), 0))


def _async_operands(f: Flows, ops: Ints, leaves: bool = False) -> None:
    operands, starts, places = _numbered(hlo.operand_lists(f.program), ops)
    f.add(f.element(f.element(f.own(starts), 0), places), f.own(operands), leaves=leaves)


def _async_update(f: Flows, ops: Ints, leaves: bool = False) -> None:
    for index in (0, 1):
        f.add(f.element(f.own(ops), index), f.element(f.operand(ops), index), leaves=leaves)


def _done(f: Flows, ops: Ints, leaves: bool = True) -> None:
    f.add(f.own(ops), f.element(f.operand(ops), 1), leaves=leaves)


SHARED: Rules = {
    "tuple": _tuple,
    "get-tuple-element": _element,
    **dict.fromkeys(("bitcast", "domain", "opt-barrier", "add-dependency"), _same),
    "copy": lambda f, ops: f.add(f.own(ops), f.operand(ops), skip=1),
    "send": lambda f, ops: f.add(f.element(f.own(ops), 0), f.operand(ops)),
    "recv-done": _recv_done,
    "copy-start": lambda f, ops: f.add(f.element(f.own(ops), 1), f.operand(ops)),
    "copy-done": lambda f, ops: f.add(f.own(ops), f.element(f.operand(ops), 0)),
}


def _aliasing_fusion(f: Flows, ops: Ints) -> None:
    def at(places: Places, path: str) -> Ints:
        for index in text.numbers(path):
            places = f.element(places, min(index, 2**30))  # it must fit in 32 bits to be refused
        return places.at

    aliasing, _ = queries.attribute_numbers(f.program, ops, "output_to_operand_aliasing")
    for op in ops[aliasing >= 0].tolist():
        for own_path, operand, path in ALIAS.findall(hlo.texts(f.program, op)["output_to_operand_aliasing"]):
            if int(operand) >= len(hlo.operands(f.program, op)):
                raise f.refusal(op)
            target = at(f.own(ints([op])), own_path)
            f.link(at(f.operand(ints([op]), int(operand)), path), target)


POINTS_TO: Rules = SHARED | {
    "async-start": _async_operands,
    "async-update": _async_update,
    "async-done": partial(_done, leaves=False),
    "fusion": _aliasing_fusion,
}


@queries.per_program
def embedded(program: Program) -> Flags:
    """The computations that are part of an instruction, like a fusion's or a reducer, and whatever those call."""
    graph = program.graph
    called, callers = graph.calls
    homes = program.structure.parent[callers]
    embeds = ~hlo.having(program, *opcodes.CONTROL_FLOW)[callers]
    is_embedded = np.zeros(graph.size, bool)
    is_embedded[called[embeds]] = True
    if is_embedded[homes[~embeds]].any():  # control flow inside an embedded computation
        top = graph.size - 1
        is_embedded = reach(top, grouped(np.where(embeds, top, homes), graph.size, called))[0] >= 0
    in_both_ways = callers[~embeds & is_embedded[called] & ~is_embedded[homes]]
    if len(in_both_ways):
        caller = Op(program, int(in_both_ways[0]))
        raise caller.error(
            f"{caller} runs a computation that is also part of a fusion, a reduce or the like. "
            "XLA cannot analyse that: expected a computation for each use"
        )
    return is_embedded


def _feed(f: Flows, callers: Ints, callees: Ints, number: Ints | int, values: Places, merging: bool = False) -> None:
    """Into a parameter of each callee, unless that is embedded."""
    lists = hlo.parameter_lists(f.program)
    fed = ~embedded(f.program)[callees]
    slots = lists.lo[callees] + number
    missing = slots >= lists.hi[callees]
    if missing.any():
        raise f.refusal(callers[missing][0])
    f.add(f.own(lists.items[slots[fed]]), values.take(fed), merging=merging)


def _callee(f: Flows, ops: Ints, place: int = 0) -> Ints:
    callees = f.program.graph.callees
    return callees.items[callees.lo[ops] + place]


def _arguments(f: Flows, ops: Ints) -> None:
    operands, callers, places = _numbered(hlo.operand_lists(f.program), ops)
    _feed(f, callers, _callee(f, callers), places, f.own(operands))


def _call(f: Flows, ops: Ints) -> None:
    _arguments(f, ops)
    f.add(f.own(ops), f.root(_callee(f, ops)))


def _while(f: Flows, ops: Ints) -> None:
    body = _callee(f, ops, 0)
    condition = _callee(f, ops, 1)
    for state in (f.operand(ops), f.root(body)):
        f.add(f.own(ops), state, merging=True)
        for callee in (body, condition):
            _feed(f, ops, callee, 0, state, merging=True)


def _conditional(f: Flows, ops: Ints, as_tensorflow: bool = False) -> None:
    branches, callers, places = _numbered(f.program.graph.callees, ops)
    f.add(f.own(callers), f.root(branches), merging=True)
    fed = np.arange(len(branches))
    if as_tensorflow:  # XLA feeds a branch from the first operand that goes to it, and misses any other
        _, fed = np.unique([callers, branches], axis=1, return_index=True)
    _feed(f, callers[fed], branches[fed], 0, f.operand(callers[fed], places[fed] + 1), merging=True)


def _async_start(f: Flows, ops: Ints) -> None:
    _arguments(f, ops)
    _async_operands(f, ops, leaves=True)
    f.add(f.element(f.own(ops), 1), f.root(_callee(f, ops)), leaves=True)


def _collective_start(f: Flows, ops: Ints) -> None:
    for op, place, shape in zip(ops.tolist(), *f.element(f.own(ops), 0)):
        targets = f.positions.leaves(place, shape)
        operands = f.own(ints(hlo.operands(f.program, op)))
        sources = np.concatenate([f.positions.leaves(*operand) for operand in zip(*operands)])
        if len(sources) < len(targets):
            raise f.refusal(op)
        f.link(sources[: len(targets)], targets)
        if hlo.opcode(f.program, op) == "collective-permute-start":  # its tuple of operands holds nothing
            f.defines[place] = False


DATAFLOW: Rules = SHARED | {
    "all-reduce-done": _same,
    "all-gather-start": _collective_start,
    "collective-permute-start": _collective_start,
    "all-gather-done": _done,
    "collective-permute-done": _done,
    "async-start": _async_start,
    "async-update": partial(_async_update, leaves=True),
    "async-done": _done,
    "call": _call,
    "conditional": _conditional,
    "while": _while,
}
XLAS_DATAFLOW: Rules = DATAFLOW | {"conditional": partial(_conditional, as_tensorflow=True)}
