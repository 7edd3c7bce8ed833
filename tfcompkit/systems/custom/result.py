"""The results of a user's rule or kernel."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tfcompkit.explain.marks import Marks, flags_of
from tfcompkit.explain.result import Finding, Reason, Result, Thing, fact_text, only
from tfcompkit.explain.stages import TABLE_ROWS, Stage, Stages
from tfcompkit.explain.why import Why, counted, report
from tfcompkit.ir import lookup
from tfcompkit.ir.arrays import Flags, filled, ints, row
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.graph import Edges
from tfcompkit.ir.op_types import SCAFFOLDING
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, Value, thing_at
from tfcompkit.systems.custom.edges import OwnEdges, edges_of, not_a_point, points_of
from tfcompkit.systems.custom.rule import MOST_CHANGES, Solution, solve

PRINTED = 12
MOST_ASKED = 50  # neighbours, in search of the one that decided a fact


class Definition(NamedTuple):
    """What was given to `rule` or `kernel`."""

    function: Callable[..., Any]
    is_forward: bool
    start: Any
    edges: Sequence[str | OwnEdges]
    arguments: bool = False
    returns: bool = False
    seed: Callable[[Op], Any] | None = None


def op_of(thing: Thing) -> Op:
    return thing if isinstance(thing, Op) else thing.owner


def _own_copy(fact: Any) -> Any:
    """A rule may add to a neighbour's set, and that must not change the neighbour's."""
    return fact.copy() if isinstance(fact, set | list | dict) else fact


class Facts(Result):
    """A fact for each op, as `facts[op]`."""

    definition: ClassVar[Definition]
    __iter__ = None

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        points = points_of(program, self.definition.arguments, self.definition.returns)
        self._things = [thing_at(program, point) for point in points.tolist()]
        self._places = {point: place for place, point in enumerate(points.tolist())}
        edges = edges_of(program, points, self.definition.edges)
        if not self.definition.is_forward:
            edges = Edges(edges.after, edges.before)
        self._neighbours = edges.predecessors(len(points))
        self._readers = edges.successors(len(points))
        self._facts, self._changes, _ = self._solved()

    def _in_order(self) -> range:
        places = range(len(self._things))
        return places if self.definition.is_forward else places[::-1]

    def _guarded(self, function: Callable[..., Any], thing: Thing, *more: object) -> Any:
        try:
            return function(thing, *more)
        except Exception as error:
            raise op_of(thing).error(f"{self.name} raised {type(error).__name__} at this op: {error}") from error

    def _apply(self, place: int, facts: Sequence[Any] | Mapping[int, Any]) -> Any:
        given = {self._things[other]: _own_copy(facts[other]) for other in row(self._neighbours, place).tolist()}
        fact = self._guarded(self.definition.function, self._things[place], given)
        if isinstance(fact, np.ndarray) or isinstance(self.definition.start, np.ndarray):
            problem = f"{self.name} has an array for a fact: expected what == can compare, such as a tuple"
            raise op_of(self._things[place]).error(problem)
        return fact

    def _solved(self) -> Solution:
        solution = solve(self._apply, self.definition.start, self._in_order(), self._readers)
        if solution.unsettled is not None:
            raise op_of(self._things[solution.unsettled]).error(
                f"{self.name} has changed this op's fact {MOST_CHANGES:,} times, "
                f"last to {solution.facts[solution.unsettled]!r}: "
                "expected facts that move one way only, and stop. Does one grow each time round a loop?"
            )
        return solution

    def _place(self, reference: object) -> int:
        point = lookup.node_number(self.program, reference)
        if point not in self._places:
            raise InputError(not_a_point(self.program, point))
        return self._places[point]

    # What was found.

    def __getitem__(self, op: object) -> Any:
        return self._facts[self._place(op)]

    def fact(self, op: Op) -> object:
        return self.found.get(op)

    @cached_property
    def found(self) -> dict[Thing, Any]:
        """The ops whose fact is no longer `start`, with their facts."""
        return {thing: fact for thing, fact in zip(self._things, self._facts) if fact != self.definition.start}

    @cached_property
    def findings(self) -> Sequence[Finding]:
        return [Finding(f"{thing}: {shown(fact)}", [thing]) for thing, fact in self.found.items()]

    @property
    def heading(self) -> str:
        return f"found something at {len(self.found):,} of {counted(len(self._things), 'op')}"

    def rows(self) -> list[dict[str, object]]:
        """One dict per op, as `pandas.DataFrame` takes them."""
        return [{"op": op.name, "type": op.type, "fact": fact} for op, fact in zip(self._things, self._facts)]

    def __repr__(self) -> str:
        lines = [finding.text for finding in self.findings[:PRINTED]]
        return report(f"{self.name}: {self.heading}", lines, len(self.findings))

    # Why.

    @cached_property
    def _first_change(self) -> dict[int, int]:
        times: dict[int, int] = {}
        for time, (place, _) in enumerate(self._changes):
            times.setdefault(place, time)
        return times

    def _decider(self, place: int) -> int | None:
        """The neighbour that an op's fact rests on. The rule is asked again, with one neighbour's fact at a time."""
        fact = self._facts[place]
        neighbours = row(self._neighbours, place).tolist()
        at_start = dict.fromkeys(neighbours, self.definition.start)
        changed = sorted(self._first_change.keys() & neighbours, key=self._first_change.__getitem__)
        if changed and self._apply(place, at_start) != fact:
            for other in changed[:MOST_ASKED]:
                if self._apply(place, at_start | {other: self._facts[other]}) == fact:
                    return other
            return changed[0]
        # It may still matter that there is a neighbour, as for a depth.
        if neighbours and self._guarded(self.definition.function, self._things[place], {}) != fact:
            return neighbours[0]
        return None

    def because(self, thing: Thing) -> Reason:
        decider = self._decider(self._place(thing))
        if decider is None:
            return Reason(f"{thing} has {shown(self[thing])}, by itself")
        source = self._things[decider]
        return Reason(f"{thing} has {shown(self[thing])}, given {shown(self[source])} from {source}", source)

    def thing(self, reference: object) -> Thing:
        return self._things[self._place(reference)]

    def explains(self, things: Sequence[Thing]) -> bool:
        return len(things) == 1 and lookup.node_number(self.program, things[0]) in self._places

    def explain(self, *things: Thing) -> Why:
        """The chain of ops along which a fact came."""
        thing = only(things)
        why = super().explain(thing)
        if len(why.path) > 1:
            origin = f"which goes back to {why.path[0]}"
        elif thing in self.found:
            origin = "whatever its neighbours have found"
        else:
            origin = "the start value"
        path = why.path if self.definition.is_forward else why.path[::-1]
        return replace(why, summary=f"{self.name} gives {thing} {shown(self[thing])}, {origin}.", path=path)

    def stages(self) -> Stages:
        """One stage for each change of a fact."""

        def stage(number: int) -> Stage:
            place, fact = self._changes[number]
            latest = list(dict(self._changes[: number + 1]).items())[-TABLE_ROWS:]
            table = [{"op": self._things[other].name, "fact": shown(its)} for other, its in latest]
            return Stage(op_of(self._things[place]), f"{self._things[place]} now has {shown(fact)}.", table)

        def marks(number: int) -> dict[str, Flags]:
            return self._marked(dict(self._changes[: number + 1]).items())

        return Stages(ints([op_of(self._things[place]).index for place, _ in self._changes]), stage, marks)

    # What its picture shows.

    def _marked(self, facts: Iterable[tuple[int, Any]]) -> dict[str, Flags]:
        """Where nearly every op has a number of its own, a mark would say nothing."""
        places = [place for place, fact in facts if fact != self.definition.start and type(fact) not in (int, float)]
        things = [self._things[place] for place in places]
        return {"found": flags_of(self.program, [thing for thing in things if thing.type not in SCAFFOLDING])}

    def marks(self) -> Marks:
        return Marks(self._marked(enumerate(self._facts)))

    def note(self, op: Thing) -> str:
        fact = self.found.get(op, "")
        return "" if isinstance(fact, bool) else fact_text(fact)

    def argument_note(self, argument: Value) -> str:
        return self.note(argument)

    def figures(self) -> Mapping[str, str]:
        facts = zip(self._things, self._facts)
        return {thing.name: shown(fact) for thing, fact in facts if not isinstance(fact, bool)}


class KernelFacts(Facts):
    """The same, from a function that fills in arrays."""

    def _solved(self) -> Solution:
        seed = self.definition.seed or (lambda _: self.definition.start)
        array = np.array([self._guarded(seed, op) for op in self._things])
        self._because = filled(len(array))
        offsets = ints(np.append(0, self._neighbours.hi))
        try:
            self.definition.function(offsets, self._neighbours.items, array, self._because)
        except Exception as error:
            raise InputError(f"{self.name} raised {type(error).__name__}: {error}") from error
        facts = array.tolist()
        changes = [(place, facts[place]) for place in self._in_order() if facts[place] != self.definition.start]
        return Solution(facts, changes)

    def _decider(self, place: int) -> int | None:
        decider = int(self._because[place])
        return decider if 0 <= decider < len(self._things) else None


def shown(fact: object) -> str:
    """Its `repr`, but a set is sorted, so that it reads the same each time."""
    return f"{{{fact_text(fact)}}}" if isinstance(fact, set | frozenset) else repr(fact)
