"""Races: pairs of ops that touch one variable, include a write, can both run, and have no path between them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from itertools import combinations_with_replacement
from typing import NamedTuple

from tfcompkit.explain.unknown_ops import qualified, unknown_op_warnings
from tfcompkit.explain.why import Shown, Step, Why, counted, report
from tfcompkit.ir import lookup, nesting, queries
from tfcompkit.ir.errors import printable
from tfcompkit.ir.kernel import row
from tfcompkit.ir.op_types import SINK
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.execution import sharing, variables
from tfcompkit.systems.execution.dependencies import (
    BRANCHES,
    LOOPS,
    MAKERS,
    MERGE,
    SWITCHES,
    Plans,
    blocks_run,
    data_operands,
    data_results,
)
from tfcompkit.systems.execution.paths import Paths

ANY = "?"  # stands for a variable that cannot be told
PERHAPS = "~"  # before the name of a variable whose buffer a tensor may or may not lie in
TAKEN, REPLACED = "#buffer ", "the buffer of "  # before a variable's name, for which buffer it has
MAY_BE_A_COPY = "the tensor shares the variable's buffer only if the op that made it found nothing to copy"
MAY_RESIZE = "only if the Assign changes the variable's size, which gives it a new buffer"
Names = frozenset[str]
NONE = frozenset[str]()
RULE = (
    "TensorFlow's executor orders the nodes of a graph by their data and control edges alone. Two that touch one "
    "variable, of which one writes, race unless a path joins them or they are on opposite branches."
)
# Other state that ops share. The search must know of it, but it is no variable.
SHARED = re.compile(r"tf\.(?:\w*(TPUEmbedding)\w*|(Print)\w*|_?(?:Host)?(Send|Recv))")


class Touch(NamedTuple):
    """An op on another device reads a copy, which is made at any time after the node `since`."""

    variable: str
    writes: bool
    op: int
    doubt: str = ""
    since: int = -1


def _read(name: str, op: int, since: int = -1) -> Touch:
    return Touch(name.removeprefix(PERHAPS), False, op, MAY_BE_A_COPY if name.startswith(PERHAPS) else "", since)


class Race(NamedTuple):
    """`doubt` is empty, or says why the two may not race after all."""

    first: Op
    second: Op
    variable: str
    conflict: str
    doubt: str = ""

    def __repr__(self) -> str:
        doubt = f" ({self.doubt})" * bool(self.doubt)
        return printable(f"{self.first} and {self.second}: {self.conflict} on {self.variable}{doubt}")


class Summary(NamedTuple):
    returned: list[Names]
    touches: frozenset[Touch]


class Finder:
    """Walks each block once for each choice of variables that it is given."""

    def __init__(self, plans: Plans) -> None:
        self.plans, self.program, self.structure = plans, plans.program, plans.program.structure
        self.pairs: dict[tuple[Touch, Touch], tuple[str, int, int]] = {}  # each with its doubt, and the two nodes
        self.contended: set[int] = set()  # ops whose order against some other op may matter
        self._known: dict[Hashable, Summary] = {}
        self._paths: dict[int, Paths] = {}
        given = variables.passed_in(self.program, plans.main, plans.arguments)
        nesting.finish(self.block(plans.top, {value: frozenset([name]) for value, name in given.items()}))

    def paths(self, block: int) -> Paths:
        if block not in self._paths:
            self._paths[block] = Paths(self.plans, block)
        return self._paths[block]

    def block(self, block: int, given: Mapping[int, Names]) -> nesting.Nested[Summary]:
        if (key := (block, frozenset(given.items()))) in self._known:
            return self._known[key]
        self._known[key] = Summary([], frozenset())  # what a recursive call sees
        plan, names, touches = self.plans.plan(block), dict(given), dict[int, frozenset[Touch]]()
        nodes, before = [node for node in plan.nodes if self.paths(block).can_run(node)], None
        while names != before:
            before = dict(names)
            for node in nodes:
                results, touches[node] = yield self.node(node, {v: names[v] for v in plan.inputs[node] if v in names})
                for value, some in zip(data_results(self.program, node), results):
                    names.update({value: some} if some else {})
                if self.structure.type_of(node) == SINK:
                    source, value = row(self.structure.operands, node)[:2].tolist()
                    names.update({source - 1: names[value]} if value in names else {})
            before = before if self.paths(block).has_loops else names
        self.compare(block, touches)
        self._known[key] = Summary(
            [names.get(value, NONE) for value in plan.returned], frozenset().union(*touches.values())
        )
        return self._known[key]

    def node(self, node: int, given: Mapping[int, Names]) -> nesting.Nested[Summary]:
        program, op = self.program, self.plans.op_of(node)
        op_type = self.structure.type_of(op)
        given, own = self.near(node, given)
        own |= self.touches(op, given)
        operands = [given.get(value, NONE) for value in data_operands(program, op)]
        outputs = [
            self.structure.is_resource[v] or variables.is_reference(program, v) for v in data_results(program, op)
        ]
        if blocks := blocks_run(program, op):
            results, touches = yield self.nested(op, blocks, operands, given)
            return Summary(results, touches | own)
        if op_type in MAKERS:
            results = [frozenset([variables.made_by(program, op)])]
        elif op_type in (*SWITCHES, MERGE) or any(
            variables.is_reference(program, v) for v in data_results(program, op)
        ):
            results = [NONE.union(*operands[: None if op_type == MERGE else 1])] * len(outputs)
        elif op_type in variables.HANDING_ON or op_type in ("tf.TPUReplicatedInput", "tf.StopGradient"):
            results = operands
        else:  # a resource of another kind, or a handle out of a list
            results = [
                frozenset(
                    [ANY]
                    * bool(re.search("TensorList|Optional|Iterator|Stack|Select", op_type) and op_type[-2:] != "V2")
                )
            ] * len(outputs)
        shared = self.shared_results(op, given)
        for number, (some, is_handle) in enumerate(zip(results, outputs)):
            if is_handle:
                shared[number] = some
        return Summary(shared, frozenset(own))

    def near(self, node: int, given: Mapping[int, Names]) -> tuple[dict[int, Names], set[Touch]]:
        """The variables that a node reaches where they are, and its reads of those that are copied to its device."""
        program, op, near, reads = self.program, self.plans.op_of(node), dict(given), set[Touch]()
        for value, names in given.items():
            if not self.structure.is_resource[value] and not self.stays_a_reference(op, value):
                homes, device = sharing.homes(program), sharing.device_of(program, op)
                far = {name for name in names if sharing.are_apart(homes.get(name.removeprefix(PERHAPS), ""), device)}
                since = max(self.plans.sources(node, [value]), default=-1)
                reads.update(_read(name, op, since) for name in far)
                near[value] = names - far
        return near, reads

    def stays_a_reference(self, op: int, value: int) -> bool:
        return variables.is_reference(self.program, value) and (value, False) not in variables.touched(self.program, op)

    def touches(self, op: int, given: Mapping[int, Names]) -> set[Touch]:
        program, op_type, found = self.program, self.structure.type_of(op), set[Touch]()
        if shared := SHARED.fullmatch(op_type):
            tensor = queries.attribute(program, op, "tensor_name", "")
            found.add(Touch(f"#{shared[shared.lastindex or 0]} {tensor}", True, op))
        if not given:
            return found
        for value, writes in variables.touched(program, op):
            for name in given.get(value, ()):
                if writes or self.structure.is_resource[value]:
                    found.add(Touch(name, writes, op))
                if variables.is_reference(program, value) and (op_type == "tf.Assign" or not writes):
                    # Taking the buffer contends with an Assign, which may be the first or may replace it.
                    found.add(Touch(TAKEN + name, writes, op))
                    if not writes or sharing.may_replace_buffer(program, op):
                        found.add(Touch(REPLACED + name, writes, op, MAY_RESIZE))
        operands = data_operands(program, op)
        for value in (operands[place] for place in sharing.looked_at(program, op)):
            if not self.structure.is_resource[value] and not self.stays_a_reference(op, value):
                found.update(_read(name, op) for name in given.get(value, ()))
        return found

    def shared_results(self, op: int, given: Mapping[int, Names]) -> list[Names]:
        """For each result, the reference variables in whose buffer it lies."""
        program, count = self.program, len(data_results(self.program, op))
        operands = [NONE if self.structure.is_resource[v] else given.get(v, NONE) for v in data_operands(program, op)]
        found = [NONE] * count
        for number in range(count if any(operands) else 0):
            places, is_sure = sharing.sources(program, op, number)
            names = NONE.union(*(operands[place] for place in places))
            found[number] = names if is_sure else frozenset(PERHAPS + name.removeprefix(PERHAPS) for name in names)
        return found

    def nested(
        self, op: int, blocks: list[int], operands: list[Names], given: Mapping[int, Names]
    ) -> nesting.Nested[Summary]:
        op_type, touches, results = self.structure.type_of(op), frozenset[Touch](), defaultdict[int, Names](frozenset)
        passed, before = operands[op_type in BRANCHES :], None
        captured = given if self.structure.ops.regions[op] else {}
        while passed != before:
            before = passed
            for block in blocks:
                arguments = zip(row(self.structure.arguments, block).tolist(), passed)
                returned, inner = yield self.block(
                    block, {**captured, **{value: some for value, some in arguments if some}}
                )
                touches |= inner
                for place, some in enumerate(returned if op_type not in LOOPS or block == blocks[-1] else ()):
                    results[place] |= some
            passed = [some | results[place] for place, some in enumerate(passed)] if op_type in LOOPS else passed
        return Summary(passed if op_type in LOOPS else [results[place] for place in range(len(results))], touches)

    def compare(self, block: int, touches: Mapping[int, frozenset[Touch]]) -> None:
        paths, by_variable = self.paths(block), defaultdict[str, list[tuple[int, Touch]]](list)
        for node, some in touches.items():
            for touch in sorted(some):
                by_variable[touch.variable].append((node, touch))
        unknown = by_variable.pop(ANY, [])
        for found in [*by_variable.values(), []]:
            found = found + unknown
            for (one, a), (other, b) in _with_a_write(found):
                if paths.repeats(one) or paths.repeats(other):
                    self.contended.update((a.op, b.op))
                if (doubt := paths.doubt(one, other, b.since)) is not None:
                    self.contended.update((a.op, b.op))
                    doubt = doubt or a.doubt or b.doubt
                    doubt = doubt or "the variable behind a handle cannot be told" * (ANY in (a.variable, b.variable))
                    self.pairs.setdefault((a, b) if (a.op, one) < (b.op, other) else (b, a), (doubt, one, other))


def _with_a_write(found: list[tuple[int, Touch]]) -> Iterator[tuple[tuple[int, Touch], tuple[int, Touch]]]:
    writers, readers = ([item for item in found if item[1].writes == writes] for writes in (True, False))
    yield from combinations_with_replacement(writers, 2)
    yield from ((writer, reader) for writer in writers for reader in readers)


class Races(Shown):
    """`races` are the pairs that race. `doubtful` are those that may, though they do not meet the definition."""

    def __init__(self, program: Program, fetches: object) -> None:
        self.program, self._finder = program, Finder(Plans(program, fetches))
        found: dict[tuple[int, int], Race] = {}
        self._nodes: dict[tuple[int, int], tuple[int, int]] = {}
        for (a, b), (doubt, *nodes) in sorted(
            self._finder.pairs.items(), key=lambda item: (bool(item[1][0]), item[0][0].op, item[0][1].op, item[0])
        ):
            if not (variable := max(a.variable, b.variable, key=lambda name: name != ANY)).startswith("#") and not min(
                a.variable, b.variable
            ).startswith("#"):
                conflict = " and ".join("write" if touch.writes else "read" for touch in (a, b))
                found.setdefault((a.op, b.op), Race(Op(program, a.op), Op(program, b.op), variable, conflict, doubt))
                self._nodes.setdefault((a.op, b.op), (nodes[0], nodes[1]))
        self._found = found
        self.warnings = unknown_op_warnings(program, "a race that it has a part in may be missed")
        self.races, self.doubtful = (
            [race for race in found.values() if bool(race.doubt) == doubted] for doubted in (False, True)
        )

    def why(self, first: object, second: object = None) -> Why:
        """Why two ops race or do not. Given one: with which it races."""
        rows = sorted(
            self._finder.plans.op_of(lookup.op_row(self.program, op)) for op in (first, second) if op is not None
        )
        views = [Op(self.program, op) for op in rows]
        found = [
            race for key, race in self._found.items() if (key == tuple(rows) if len(rows) == 2 else rows[0] in key)
        ]
        if not found:
            return qualified(Why(self._why_not(views), [], RULE, views, None, "races"))
        race, nodes = found[0], self._nodes[found[0].first.index, found[0].second.index]
        steps = [Step(f"{op} {kind}s {race.variable}", op) for op, kind in zip(race[:2], race.conflict.split(" and "))]
        outer = [Op(self.program, self._finder.plans.op_of(node)) for node in sorted(nodes)]
        steps += [
            Step(race.doubt or f"no path joins {outer[0]} and {outer[1]}; a control edge between them would", outer[1])
        ]
        steps += [Step(f"also: {other}", other.second) for other in found[1:6]]
        summary = (
            f"{race.first} and {race.second} {'may race' if race.doubt else 'race'} on {race.variable}: "
            "either may come first."
        )
        return Why(summary, steps, RULE, [race.first, race.second], race.variable, "races")

    def _why_not(self, views: list[Op]) -> str:
        if len(views) == 1:
            return f"{views[0]} races with nothing."
        touches = [
            {t for summary in self._finder._known.values() for t in summary.touches if t.op == op.index} for op in views
        ]
        shared = [a.writes or b.writes for a in touches[0] for b in touches[1] if a.variable == b.variable]
        nodes, blocks = [op.structure.node(op.index) for op in views], self.program.structure.ops.block
        if not all(touches):
            reason = f"{views[bool(touches[0])]} touches no variable, or does not run"
        elif takers := [
            op for op, some in zip(views, touches) if all(t.variable.startswith((TAKEN, REPLACED)) for t in some)
        ]:
            reason = f"{takers[0]} only takes the variable's buffer, and does not look at what is in it"
        elif not any(shared):
            reason = "both only read" if shared else "they touch different variables"
        elif blocks[nodes[0]] == blocks[nodes[1]]:
            reason = (
                "they are on opposite branches"
                if self._finder.paths(blocks[nodes[0]]).exclusive(*nodes)
                else "a path orders them"
            )
        else:
            reason = "the calls around them are ordered, or are on opposite branches"
        return f"{views[0]} and {views[1]} do not race: {reason}."

    def rows(self) -> list[dict[str, object]]:
        """One dict per pair, doubtful ones too, as `pandas.DataFrame` takes them."""
        return [
            race._asdict() | {"first": race.first.name, "second": race.second.name} for race in self._found.values()
        ]

    def _notes(self) -> list[str]:
        note = (
            "This graph names no fetches, so its nodes count as one step. If they are not run together, "
            "give the fetches."
        )
        return [note] * bool(self._found and self._finder.plans.is_guess)

    def __repr__(self) -> str:
        heading = f"Races: {counted(len(self.races), 'pair')}" + f", and {len(self.doubtful):,} doubtful" * bool(
            self.doubtful
        )
        notes = [*self._notes(), *self.warnings[:5]]
        return report(heading, [*map(repr, list(self._found.values())[:20])], len(self._found), notes)


def races(program: Program, fetches: object = None) -> Races:
    """Find the accesses to a variable that may come in either order, through calls, without running anything.

    `fetches` lists what one step asks for. By default that is what the program returns, or else all but the
    initializers and savers.

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> v = g.variable("v")
    >>> update, seen = g.AssignVariableOp(v, 1.0, name="update"), g.ReadVariableOp(v, name="seen")
    >>> tk.races(g.build(seen, update))
    Races: 1 pair
      update and seen: write and read on v
    >>> tk.races(g.build(seen, update), fetches=[seen]).races
    []
    """
    return Races(queries.checked(program), fetches)
