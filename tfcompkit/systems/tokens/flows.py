"""Which position takes its value from which: one rule per opcode. A position that no rule covers defines a value.

(XLA's hlo_dataflow_analysis.cc, and tuple_points_to_analysis.cc with logical_buffer_analysis.cc)
"""

import re
from collections.abc import Callable

import numpy as np

from tfcompkit.ir import queries
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes, text
from tfcompkit.ir.hlo.inference import misfit
from tfcompkit.ir.kernel import Flags, Ints, Ragged, flattened, grouped, ints, spanned, where
from tfcompkit.ir.program import Program
from tfcompkit.ir.traversal import reach
from tfcompkit.ir.views import Op
from tfcompkit.systems.tokens.positions import Places, positions


class Flows:
    """`source[k]` flows into `target[k]`. At a position that `merges`, control flow joins, so SSA gives it a phi."""

    def __init__(self, program: Program, rules: "Rules") -> None:
        self.program, self.positions = program, positions(program)
        self.defines, self.merges = np.ones(self.positions.count, bool), np.zeros(self.positions.count, bool)
        self._pairs = [(ints([]), ints([]))]
        for opcode, rule in rules.items():
            if len(ops := hlo.rows_of(program, opcode)):
                rule(self, ops)
        self.source, self.target = (np.concatenate(side) for side in zip(*self._pairs))

    def refuse(self, *ops: int) -> InputError:
        """Values cannot be followed through tuples that do not match."""
        faults = [(op, fault) for op in ops if (fault := misfit(hlo.site(self.program, op)))]
        op, fault = faults[0] if faults else (ops[0], "its tuples do not match those that flow into it")
        return Op(self.program, op).error(f"values cannot be followed through {Op(self.program, op)}, as {fault}")

    def own(self, ops: Ints) -> Places:
        return self.positions.of(ops)

    def operand(self, ops: Ints, place: Ints | int = 0) -> Places:
        lists = hlo.operand_lists(self.program)
        return self.own(lists.items.take(lists.lo.take(ops) + place))

    def root(self, computations: Ints) -> Places:
        return self.own(hlo.roots(self.program, computations))

    def element(self, places: Places, index: Ints | int) -> Places:
        table = self.positions.table
        slots = table.parts.lo.take(places.shape) + index
        if (outside := (slots >= table.parts.hi.take(places.shape)) | (index < 0)).any():
            op = self.positions.op(places.at[outside][0])
            raise self.refuse(op, *hlo.users(self.program, op))
        return Places(places.at + table.offsets.take(slots), table.parts.items.take(slots))

    def add(self, into: Places, source: Places, skip: int = 0, leaves: bool = False, merging: bool = False) -> None:
        """Every position under `into`, but the first `skip`, takes what is at the same path under `source`."""
        table = self.positions.table
        if (differs := table.outline.take(into.shape) != table.outline.take(source.shape)).any():
            ops = [self.positions.op(side.at[differs][0]) for side in (into, source)]
            raise self.refuse(*ops, *hlo.users(self.program, ops[1]))
        sizes, (targets, sources) = table.size.take(into.shape), (into.at, source.at)
        if leaves:
            found = [ints([]), *map(self.positions.leaves, *into)]
            sizes, targets = ints([*map(len, found[1:])]), np.concatenate(found)
            sources = targets + np.repeat(source.at - into.at, sizes)
        elif skip or sizes.max(initial=1) > 1:
            sizes = sizes - skip
            targets = np.repeat(into.at + skip - (np.cumsum(sizes, dtype=np.int32) - sizes), sizes)
            targets += np.arange(len(targets), dtype=np.int32)
            sources = targets + np.repeat(source.at - into.at, sizes)
        self.link(sources, targets)
        if merging:
            self.merges[targets] = True

    def link(self, sources: Ints, targets: Ints) -> None:
        self._pairs.append((sources, targets))
        self.defines[targets] = False


Rules = dict[str, Callable[[Flows, Ints], None]]


def numbered(lists: Ragged, ops: Ints) -> tuple[Ints, Ints, Ints]:
    """Each item of these ops' lists, its op, and its place in the list."""
    items, owners = flattened(lists, ops)
    return items, owners, spanned(np.zeros_like(ops), lists.hi.take(ops) - lists.lo.take(ops))


def _tuple(f: Flows, ops: Ints) -> None:
    operands, tuples, places = numbered(hlo.operand_lists(f.program), ops)
    f.add(f.element(f.own(tuples), places), f.own(operands))


def _element(f: Flows, ops: Ints) -> None:
    f.add(f.own(ops), f.element(f.operand(ops), hlo.number_column(f.program, ops, "index")))


def _same(f: Flows, ops: Ints) -> None:
    f.add(f.own(ops), f.operand(ops))


def _recv_done(f: Flows, ops: Ints) -> None:
    """Before July 2018 the data was its whole result; since then it is element 0, beside a token."""
    f.add(f.own(ops) if hlo.is_old(f.program) else f.element(f.own(ops), 0), f.element(f.operand(ops), 0))


def _async_operands(f: Flows, ops: Ints, leaves: bool = False) -> None:
    operands, starts, places = numbered(hlo.operand_lists(f.program), ops)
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
    places, _ = queries.attribute_numbers(f.program, ops, "output_to_operand_aliasing")
    for op in ops[places >= 0, None]:
        written = hlo.texts(f.program, op[0])["output_to_operand_aliasing"]
        for own, operand, path in re.findall(r"(\{[\d, ]*\})\s*:\s*\(\s*(\d{1,9})\s*,\s*(\{[\d, ]*\})", written):
            if int(operand) >= len(hlo.operands(f.program, op[0])):
                raise f.refuse(op[0])
            ends = [f.own(op), f.operand(op, int(operand))]
            for side, indices in enumerate((own, path)):
                for index in text.numbers(indices):
                    ends[side] = f.element(ends[side], min(index, 2**30))
            f.link(ends[1].at, ends[0].at)


POINTS_TO: Rules = SHARED | {
    "async-start": _async_operands,
    "async-update": _async_update,
    "async-done": lambda f, ops: _done(f, ops, leaves=False),
    "fusion": _aliasing_fusion,
}


@queries.per_program
def embedded(program: Program) -> Flags:
    """The computations that are part of an instruction, like a fusion's or a reducer, and whatever those call."""
    structure, callees = program.structure, program.graph.callees
    called, callers = flattened(callees, where(callees.hi > callees.lo))
    flows, top = hlo.having(program, *opcodes.CONTROL_FLOW)[callers], len(structure) - 1
    is_embedded = np.zeros(len(structure), bool)
    is_embedded[called[~flows]] = True
    if is_embedded[structure.parent[callers[flows]]].any():
        is_embedded = reach(top, grouped(np.where(flows, structure.parent[callers], top), top + 1, called))[0] >= 0
    for caller in callers[flows & is_embedded[called] & ~is_embedded[structure.parent[callers]]][:1].tolist():
        raise Op(program, caller).error(
            f"{Op(program, caller)} runs a computation that is also part of a fusion, a reduce or the like. "
            "XLA cannot analyse that: expected a computation for each use"
        )
    return is_embedded


def _feed(f: Flows, callers: Ints, callees: Ints, number: Ints | int, values: Places, merging: bool = False) -> None:
    """Into a parameter of each callee, unless that is embedded."""
    lists, fed = hlo.parameter_lists(f.program), ~embedded(f.program)[callees]
    slots = lists.lo[callees] + number
    if (missing := slots >= lists.hi[callees]).any():
        raise f.refuse(callers[missing][0])
    f.add(f.own(lists.items[slots[fed]]), values.take(fed), merging=merging)


def _callee(f: Flows, ops: Ints, place: int = 0) -> Ints:
    callees = f.program.graph.callees
    return callees.items[callees.lo[ops] + place]


def _arguments(f: Flows, ops: Ints) -> None:
    operands, callers, places = numbered(hlo.operand_lists(f.program), ops)
    _feed(f, callers, _callee(f, callers), places, f.own(operands))


def _call(f: Flows, ops: Ints) -> None:
    _arguments(f, ops)
    f.add(f.own(ops), f.root(_callee(f, ops)))


def _while(f: Flows, ops: Ints) -> None:
    body, condition = _callee(f, ops), _callee(f, ops, 1)
    for state in (f.operand(ops), f.root(body)):
        f.add(f.own(ops), state, merging=True)
        for callee in (body, condition):
            _feed(f, ops, callee, 0, state, merging=True)


def is_first_naming(callers: Ints, branches: Ints) -> Flags:
    """XLA feeds a branch from the first operand that goes to it. If a conditional names it twice, that is unsound."""
    first = np.zeros(len(callers), bool)
    first[np.unique(callers.astype(np.int64) << 32 | branches, return_index=True)[1]] = True
    return first


def _conditional(f: Flows, ops: Ints, as_tensorflow: bool = False) -> None:
    branches, callers, places = numbered(f.program.graph.callees, ops)
    f.add(f.own(callers), f.root(branches), merging=True)
    fed = is_first_naming(callers, branches) if as_tensorflow else slice(None)
    _feed(f, callers[fed], branches[fed], 0, f.operand(callers[fed], places[fed] + 1), merging=True)


def _async_start(f: Flows, ops: Ints) -> None:
    _arguments(f, ops)
    _async_operands(f, ops, leaves=True)
    f.add(f.element(f.own(ops), 1), f.root(_callee(f, ops)), leaves=True)


def _collective_start(f: Flows, ops: Ints) -> None:
    for op, place, shape in zip(ops.tolist(), *f.element(f.own(ops), 0)):
        targets = f.positions.leaves(place, shape)
        sources = np.concatenate([*map(f.positions.leaves, *f.own(ints(hlo.operands(f.program, op))))])
        if len(sources) < len(targets):
            raise f.refuse(op)
        f.link(sources[: len(targets)], targets)
        f.defines[place] &= hlo.opcode(f.program, op) == "all-gather-start"  # a permute's tuple holds nothing


DATAFLOW: Rules = SHARED | {
    "all-reduce-done": _same,
    "all-gather-start": _collective_start,
    "collective-permute-start": _collective_start,
    "all-gather-done": _done,
    "collective-permute-done": _done,
    "async-start": _async_start,
    "async-update": lambda f, ops: _async_update(f, ops, leaves=True),
    "async-done": _done,
    "call": _call,
    "conditional": _conditional,
    "while": _while,
}
XLAS_DATAFLOW: Rules = DATAFLOW | {"conditional": lambda f, ops: _conditional(f, ops, as_tensorflow=True)}
