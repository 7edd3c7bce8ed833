"""The result of looking for races."""

from collections.abc import Sequence
from functools import cached_property

from tfcompkit.explain.marks import Marks
from tfcompkit.explain.result import Finding, Result, Thing
from tfcompkit.explain.why import Why, counted
from tfcompkit.ir import lookup
from tfcompkit.ir.arrays import ints
from tfcompkit.ir.draft import without_collection
from tfcompkit.ir.graph import Edges
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, op_at
from tfcompkit.systems.execution.plans.dependencies import Plans
from tfcompkit.systems.execution.races import why
from tfcompkit.systems.execution.races.accesses import ANY, visits
from tfcompkit.systems.execution.races.rule import Pair, unordered_pairs
from tfcompkit.systems.execution.races.why import Race
from tfcompkit.systems.execution.run import Runnable, as_one

NO_FETCHES = (
    "This graph names no fetches, so its nodes count as one step. If they are not run together, give the fetches."
)


class Races(Result):
    """`races` are the pairs that race. `doubtful` are those that may, though they do not meet the definition."""

    name = "races"
    dialects = ("tf",)
    of_unknown_op = "a race that it has a part in may be missed"
    rows_key = "races"
    may_refuse = True

    @without_collection()
    def __init__(self, program: Program, fetches: object = None) -> None:
        super().__init__(program)
        self._plans = Plans(program, fetches)
        self._blocks = visits(self._plans)
        self._pairs = self._pair_per_two_ops()
        self._found = [self._race(pair) for pair in self._pairs.values()]
        self.races = [race for race in self._found if not race.doubt]
        self.doubtful = [race for race in self._found if race.doubt]

    def _pair_per_two_ops(self) -> dict[tuple[int, int], Pair]:
        """Those beyond doubt come first."""
        by_ops: dict[tuple[int, int], Pair] = {}
        for block in self._blocks:
            for pair in unordered_pairs(block):
                if pair.first.is_reported and pair.second.is_reported:
                    ops = pair.first.op, pair.second.op
                    by_ops[ops] = min(by_ops.get(ops, pair), pair, key=_rank)
        return dict(sorted(by_ops.items(), key=lambda item: _rank(item[1])))

    def _race(self, pair: Pair) -> Race:
        first, second, _, doubt = pair
        variable = second.variable if first.variable == ANY else first.variable
        conflict = " and ".join("write" if access.writes else "read" for access in (first, second))
        return Race(Op(self.original, first.op), Op(self.original, second.op), variable, conflict, doubt)

    @cached_property
    def findings(self) -> Sequence[Finding]:
        """A race is only a warning if it may be between nodes that never run together."""
        is_guess = self._plans.is_guess
        found = [Finding(NO_FETCHES, status="warning")] if is_guess and self._found else []
        for race in self._found:
            status = "warning" if race.doubt or is_guess else "fault"
            found.append(Finding(repr(race), [race.first, race.second], status=status))
        return found

    @property
    def heading(self) -> str:
        doubtful = f", and {len(self.doubtful):,} doubtful" if self.doubtful else ""
        return counted(len(self.races), "pair") + doubtful

    def rows(self) -> list[dict[str, object]]:
        """One dict per pair, doubtful ones too, as `pandas.DataFrame` takes them."""
        return [race._asdict() | {"first": race.first.name, "second": race.second.name} for race in self._found]

    def thing(self, reference: object) -> Op:
        return op_at(self.original, lookup.op_row(self.original, reference))

    def leads(self) -> Sequence[Finding]:
        return [finding for finding in self.findings if finding.things]

    def explains(self, things: Sequence[Thing]) -> bool:
        return all(isinstance(thing, Op) for thing in things)

    def explain(self, *things: Thing) -> Why:
        """Why two ops race or do not. Given one: with which it races."""
        rows = sorted(thing.index for thing in things)
        pairs = [pair for ops, pair in self._pairs.items() if rows in ([*ops], [ops[0]], [ops[1]])]
        if not pairs:
            return why.not_racing(self._blocks, [Op(self.original, op) for op in rows])
        race, *others = map(self._race, pairs)
        return why.racing(race, [op_at(self.original, node) for node in sorted(pairs[0].nodes)], others)

    def marks(self) -> Marks:
        firsts = ints([race.first.index for race in self.races])
        seconds = ints([race.second.index for race in self.races])
        return Marks(edges={"race": Edges(firsts, seconds)})


def _rank(pair: Pair) -> tuple[bool, int, int, Pair]:
    return bool(pair.doubt), pair.first.op, pair.second.op, pair


def races(program: Runnable, fetches: object = None) -> Races:
    """Find the accesses to a variable that may come in either order, through calls, without running anything.

    `fetches` lists what one step asks for. By default that is what the program returns, or else all but the
    initializers and savers. As for `run`, the program may also be a `partition`, or a program for each device.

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
    return Races(as_one(program), fetches)
