"""Analyses that a user writes: a rule for one op, or a kernel over arrays. Either gets a why, stages and a picture."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tfcompkit.explain.stages import TABLE_ROWS, Stage, Stages
from tfcompkit.explain.why import Shown, Step, Why, counted, listed, report
from tfcompkit.ir import kernel as kernels
from tfcompkit.ir import lookup, queries
from tfcompkit.ir.errors import InputError, one_of
from tfcompkit.ir.graph import Edges
from tfcompkit.ir.kernel import filled, grouped, ints, row, where
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.effects.rule import effect_edges

EDGES: dict[str, Callable[[Program], Edges]] = {
    "data": lambda program: program.graph.data_edges,
    "control": lambda program: program.graph.control_edges,
    "effects": lambda program: program.graph.between_nodes(Edges(*effect_edges(queries.checked(program))[:2])),
}
MOST_CHANGES = 1_000  # of one op's fact


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """What `rule` and `kernel` give. Call it on a program, or list it in `show=`."""

    name: str
    _about: str
    _function: Any
    _forward: bool
    _start: Any
    _edges: Sequence[str]
    _seed: Callable[[Op], Any] | None = None  # a kernel has one

    def __post_init__(self) -> None:
        object.__setattr__(self, "__name__", self.name)  # which names it in a pipeline

    def __call__(self, program: Program) -> Facts:
        return Facts(self, queries.checked(program, None))

    def __repr__(self) -> str:
        return f"Analysis {self.name}: {'forward' if self._forward else 'backward'}, along {listed(self._edges)} edges"


class Facts(Shown):
    """A fact for each op, as `facts[op]`."""

    def __init__(self, analysis: Analysis, program: Program) -> None:
        self.program, self._analysis, self._rows = program, analysis, where(program.graph.is_node)
        self._ops, self._place = program.ops, np.cumsum(program.graph.is_node) - 1
        pairs = [EDGES[kind](program) for kind in analysis._edges]
        ends = [ints(self._place[np.concatenate([ints([]), *(pair[n] for pair in pairs)])]) for n in (0, 1)]
        sources, targets = ends if analysis._forward else ends[::-1]
        self._sources, self._targets = (
            grouped(targets, len(self._ops), sources),
            grouped(sources, len(self._ops), targets),
        )
        self._changes = list[tuple[int, Any]]()
        self._facts = self._solved() if analysis._seed is None else self._computed(analysis._seed)

    def _apply(self, place: int, fact_of: Callable[[int], Any]) -> Any:
        given = {self._ops[source]: fact_of(source) for source in row(self._sources, place).tolist()}
        return self._guarded(self._analysis._function, self._ops[place], given)

    def _guarded(self, function: Callable[..., Any], op: Op, *more: object) -> Any:
        try:
            return function(op, *more)
        except Exception as error:
            raise op.error(f"{self._analysis.name} raised {type(error).__name__} at this op: {error}") from error

    def _solved(self) -> list[Any]:
        """Apply the rule to each op, and again wherever a neighbour's fact has changed."""
        count, name = len(self._ops), self._analysis.name
        facts, changes, is_listed = [self._analysis._start] * count, [0] * count, [True] * count
        worklist = deque(range(count) if self._analysis._forward else reversed(range(count)))
        while worklist:
            place = worklist.popleft()
            is_listed[place] = False
            if (fact := self._apply(place, facts.__getitem__)) == facts[place]:
                continue
            if changes[place] == MOST_CHANGES:
                raise self._ops[place].error(
                    f"{name} has changed this op's fact {MOST_CHANGES:,} times, last to {fact!r}: "
                    "expected facts that move one way only, and stop. Does one grow each time round a loop?"
                )
            facts[place], changes[place] = fact, changes[place] + 1
            self._changes.append((place, fact))
            for target in row(self._targets, place).tolist():
                if not is_listed[target]:
                    is_listed[target] = True
                    worklist.append(target)
        return facts

    def _computed(self, seed: Callable[[Op], Any]) -> list[Any]:
        facts, self._because = np.array([self._guarded(seed, op) for op in self._ops]), filled(len(self._ops))
        offsets = ints(np.append(0, self._sources.hi))
        try:
            self._analysis._function(offsets, self._sources.items, facts, self._because)
        except Exception as error:
            raise InputError(f"{self._analysis.name} raised {type(error).__name__}: {error}") from error
        found = facts.tolist()
        places = range(len(found))[:: 1 if self._analysis._forward else -1]
        self._changes = [(place, found[place]) for place in places if found[place] != self._analysis._start]
        return found

    def _place_of(self, op: object) -> int:
        at = int(self.program.structure.wrapped[lookup.op_row(self.program, op)])
        if not self.program.graph.is_node[at]:
            raise InputError(f"{Op(self.program, at)} only holds other ops: expected one of the program's ops")
        return int(self._place[at])

    def __getitem__(self, op: object) -> Any:
        return self._facts[self._place_of(op)]

    __iter__ = None

    @cached_property
    def found(self) -> dict[Op, Any]:
        """The ops whose fact is no longer `start`, with their facts."""
        return {op: fact for op, fact in zip(self._ops, self._facts) if fact != self._analysis._start}

    @cached_property
    def _first_change(self) -> dict[int, int]:
        return {place: time for time, (place, _) in reversed(list(enumerate(self._changes)))}

    def _decider(self, place: int) -> int:
        """The neighbour that an op's fact rests on, or -1. A rule is asked again, one neighbour at a time."""
        if self._analysis._seed:
            return int(self._because[place]) if self._because[place] < len(self._ops) else -1
        start, fact = self._analysis._start, self._facts[place]

        def hearing(one: int) -> Any:
            return self._apply(place, lambda source: self._facts[source] if source == one else start)

        informed = sorted(
            self._first_change.keys() & row(self._sources, place).tolist(), key=self._first_change.__getitem__
        )
        if not informed or hearing(-1) == fact:  # it may still matter that there is a neighbour, as for a depth
            sources = row(self._sources, place).tolist()
            return (
                sources[0] if sources and self._guarded(self._analysis._function, self._ops[place], {}) != fact else -1
            )
        return next((one for one in informed[:50] if hearing(one) == fact), informed[0])

    def why(self, op: object) -> Why:
        """The chain of ops along which a fact came."""
        chain = {(place := self._place_of(op)): None}
        while (place := self._decider(place)) >= 0 and place not in chain:
            chain[place] = None
        ops, name = [self._ops[place] for place in chain], self._analysis.name
        steps = [
            Step(
                f"{one} has {self[one]!r}" + (f", given {self[source]!r} from {source}" if source else ", by itself"),
                one,
            )
            for one, source in zip(ops, [*ops[1:], None])
        ]
        origin = f", which goes back to {ops[-1]}" if len(ops) > 1 else ", whatever its neighbours have found"
        summary = f"{name} gives {ops[0]} {self[ops[0]]!r}" + (
            origin if ops[0] in self.found or ops[1:] else ", the start value"
        )
        return Why(
            f"{summary}.",
            steps[::-1],
            self._analysis._about,
            ops[::-1] if self._analysis._forward else ops,
            None,
            self._analysis,
        )

    def stages(self) -> Stages:
        """One stage for each change of a fact."""

        def stage(number: int) -> Stage:
            (place, fact), latest = self._changes[number], dict(self._changes[: number + 1])
            table = [{"op": self._ops[one].name, "fact": repr(latest[one])} for one in list(latest)[-TABLE_ROWS:]]
            return Stage(self._ops[place], f"{self._ops[place]} now has {fact!r}.", table)

        def marks(number: int) -> dict[str, kernels.Flags]:
            return {"found": self._flags(dict(self._changes[: number + 1]).items())}

        return Stages(self._rows[[place for place, _ in self._changes]], stage, marks)

    def _flags(self, facts: Iterable[tuple[int, Any]]) -> kernels.Flags:
        """Per row. Where nearly every op has a number of its own, a mark would say nothing."""
        flags, start = np.zeros(len(self.program.structure), bool), self._analysis._start
        flags[self._rows[[place for place, fact in facts if fact != start and type(fact) not in (int, float)]]] = True
        return flags

    def rows(self) -> list[dict[str, object]]:
        """One dict per op, as `pandas.DataFrame` takes them."""
        return [{"op": op.name, "type": op.type, "fact": fact} for op, fact in zip(self._ops, self._facts)]

    def __repr__(self) -> str:
        heading = f"{self._analysis.name}: found something at {len(self.found):,} of {counted(len(self._ops), 'op')}"
        return report(heading, [f"{op}: {fact!r}" for op, fact in list(self.found.items())[:12]], len(self.found))


def _decorator(direction: str, start: Any, edges: str | Iterable[str], seed: Any) -> Callable[[Any], Analysis]:
    if callable(direction):
        raise InputError('this decorator needs its options: expected such as @tk.rule("forward", start=False)')
    one_of(direction, ("forward", "backward"), "a direction")
    kinds = [edges] if isinstance(edges, str) else list(edges)
    for kind in kinds:
        one_of(kind, EDGES, "a kind of edge")

    def made(function: Any) -> Analysis:
        name = getattr(function, "__name__", "analysis").strip("<>")
        about = " ".join((function.__doc__ or f"that of {name}.").partition("\n\n")[0].split())
        work = kernels.kernel(function, cache=False) if seed else function
        return Analysis(name, about, work, direction == "forward", start, kinds, seed)

    return made


def rule(direction: str, *, start: Any, edges: str | Iterable[str] = "data") -> Callable[[Any], Analysis]:
    """Make a dataflow analysis from a function that gives one op's fact.

    The function takes the op and a dict of its neighbours' facts: those of the ops before it if `direction` is
    "forward", and of those after it if "backward". `edges` says what makes a neighbour: any of "data", "control" and
    "effects". Every fact begins as `start`, and the rule is applied until none changes. Calls are not looked into.
    The function's docstring becomes the rule that `why` cites.

    >>> import tfcompkit as tk
    >>> @tk.rule("forward", start=False)
    ... def random(op, before):
    ...     return "Random" in op.type or any(before.values())
    >>> g = tk.Builder()
    >>> noise = g.RandomUniform([2], name="noise")
    >>> random(g.build(g.Neg(noise, name="negated"))).why("negated").summary
    'random gives negated True, which goes back to noise.'
    """
    return _decorator(direction, start, edges, None)


def kernel(
    direction: str, *, start: Any, edges: str | Iterable[str] = "data", seed: Callable[[Op], Any] | None = None
) -> Callable[[Any], Analysis]:
    """Like `rule`, but for a function over arrays, which numba compiles when a program is large.

    Ops are numbered as in `program.ops`. The function takes four arrays. The neighbours of op i are
    `neighbours[offsets[i]:offsets[i + 1]]`. `facts` holds `seed(op)` for each op, or else `start`, and the function
    changes it in place. For `why`, it may note in `because[i]` which neighbour decided op i's fact.

    >>> import tfcompkit as tk
    >>> @tk.kernel("forward", start=0)
    ... def depth(offsets, neighbours, facts, because):
    ...     for op in range(len(facts)):
    ...         for other in neighbours[offsets[op] : offsets[op + 1]]:
    ...             if facts[other] + 1 > facts[op]:
    ...                 facts[op], because[op] = facts[other] + 1, other
    >>> g = tk.Builder()
    >>> depth(g.build(g.Neg(g.Abs(g.Exp(g.arg("x"))))))["Neg"]
    2
    """
    return _decorator(direction, start, edges, seed or (lambda _: start))
