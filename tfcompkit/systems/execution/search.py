"""Every outcome that some schedule can give."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

from tfcompkit.explain.why import Shown, counted, report
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.program import Program
from tfcompkit.ir.progress import counter
from tfcompkit.systems.execution import gaps, verdicts
from tfcompkit.systems.execution.machine import Machine, Move
from tfcompkit.systems.execution.run import Run, outcome_key, parts, start
from tfcompkit.systems.execution.values import Skipped, digest

Trail = tuple[Move, "Trail"] | None  # the last move, and those before it
Progress = Callable[[int, int], None]


def _moves(trail: Trail) -> list[Move]:
    moves = []
    while trail:
        move, trail = trail
        moves.append(move)
    return moves[::-1]


def _gaps_in(machine: Machine) -> list[Skipped]:
    """The missing data that this run's ending depends on."""
    if machine.verdict() == "runs":
        return [part for _, part in parts(machine) if isinstance(part, Skipped)]
    return [trouble.gap for trouble in machine.troubles if trouble.gap]


def _lacks_a_variable(machine: Machine) -> bool:
    return any(trouble.gap and trouble.verdict == "fails" for trouble in machine.troubles)


def _rank(machine: Machine) -> tuple[bool, bool, int, list[str]]:
    return machine.verdict() == "runs", machine.is_open(), machine.steps, verdicts.lines(machine)


class Search(Shown):
    """`outcomes` has a run for each outcome that could be told from the others.

    It is `complete` only if no schedule can give another, whatever the values that were not given. `deadlock_free`
    and `order_matters` say what was proved, and `missing` what has to be given to prove more.
    """

    def __init__(self, first: Machine, max_states: int, progress: Progress | None = None) -> None:
        self.program, self._first, self.states, self.stopped = first.program, first, 0, ""
        self._found: dict[Hashable, tuple[Machine, Trail]] = {}
        self._has_merged = False  # whether two runs were taken for one that may differ in what they did not compute
        self._survey = self  # the search that got past every variable with no value
        try:
            with counter("Searching (interrupt to stop)", "states", wanted=progress is None) as bar:
                self._explore(max_states, progress or (lambda states, _: bar.update(states - bar.n)))
        except KeyboardInterrupt:
            self.stopped = "it was interrupted"
        if not self.stopped and any(map(_lacks_a_variable, self._endings)):
            self._survey = Search(
                start(self.program, vars(first.options) | {"compute": "control"}), max_states, progress
            )
            self.stopped = self._survey.stopped
        if not self.stopped and any(machine.verdict() == "unknown" for machine in self._endings):
            self.stopped = "some runs could not be followed to their end"

    def _explore(self, max_states: int, progress: Progress) -> None:
        """Depth first. Only a state with a real choice is copied and remembered."""
        pending: list[tuple[Machine, Move | None, Trail]] = [(self._first, None, None)]
        states: dict[Hashable, Hashable] = {}  # each with the history that first led to it
        endings: dict[Hashable, Hashable] = {}
        while pending:
            parent, move, trail = pending.pop()
            machine, moves = parent.copy(), [move] if move else []
            while True:
                for only in moves:
                    machine.do(only)
                    trail = only, trail
                if len(moves := machine.enough()) != 1:
                    break
            if not moves:
                key = outcome_key(machine)
                if self._is_new(endings, key, machine) or machine.steps < self._found[key][0].steps:
                    self._found[key] = machine, trail
            elif self._is_new(states, machine.key(), machine):
                if self.states >= max_states:
                    self.stopped = f"it reached the limit of {counted(max_states, 'state')}. To go on, raise max_states"
                    return
                self.states += 1
                pending += [(machine, choice, trail) for choice in reversed(moves)]
            progress(self.states, len(self._found))

    def _is_new(self, seen: dict[Hashable, Hashable], key: Hashable, machine: Machine) -> bool:
        is_new = key not in seen
        history = machine.history()
        self._has_merged |= seen.setdefault(key, history) != history
        return is_new

    # What was proved.

    @property
    def _endings(self) -> list[Machine]:
        return [machine for machine, _ in self._found.values()]

    @cached_property
    def _hidden(self) -> list[Skipped]:
        """Ops that were passed over, though they may wait for or affect one another."""
        return [gap for gap in self._survey._first.gaps if self._first.hides_state(gap)]

    @cached_property
    def complete(self) -> bool:
        """Whether `outcomes` has each outcome exactly once."""
        if self.stopped or self._hidden or self._survey is not self:
            return False
        finished = [machine for machine in self._endings if machine.verdict() == "runs"]
        is_known = not any(map(_gaps_in, finished))
        return is_known or (len(finished) == 1 and not self._has_merged)

    @property
    def deadlocks(self) -> bool:
        """Whether a schedule was found that deadlocks."""
        return any(machine.verdict() == "deadlocks" for machine in self._endings)

    @property
    def deadlock_free(self) -> bool:
        """Whether it was proved that no schedule deadlocks."""
        is_open = self.stopped or self._hidden or self._first.verdict() == "invalid"
        return not (is_open or self.deadlocks or self._survey.deadlocks)

    @cached_property
    def order_matters(self) -> bool | None:
        """True if two schedules were seen to end differently, False if no two can, and None if that is not known."""
        settled = [machine for machine in self._endings if not machine.is_open()]
        if sum(not _gaps_in(machine) for machine in settled) > 1 or len({m.verdict() for m in settled}) > 1:
            return True
        first: dict[Hashable, Hashable] = {}
        for machine in settled:
            for place, part in parts(machine):
                if not isinstance(part, Skipped) and first.setdefault(place, digest(part)) != digest(part):
                    return True
        return False if self.complete else None

    @cached_property
    def missing(self) -> gaps.Missing:
        """What was not given, by the option that gives it, as in `{"variables": ["v"], "ops": ["Digamma"]}`."""
        met = {gap for machine in (*self._endings, *self._survey._endings) for gap in _gaps_in(machine)}
        if not met and not self._hidden:
            return {}
        causes = self._survey._first.gaps | {gap for gap in met if gap.option}
        return gaps.by_option(causes or met)

    # What was found.

    @cached_property
    def _in_order(self) -> list[tuple[Machine, Trail]]:
        return sorted(self._found.values(), key=lambda found: _rank(found[0]))

    @cached_property
    def outcomes(self) -> list[Run]:
        """Those that go wrong come first. Each has a short `schedule`."""
        return [self.outcome(number) for number in range(len(self._found))]

    @property
    def worst(self) -> Run | None:
        """The first of `outcomes`, if there is one."""
        return self.outcome(0) if self._found else None

    def outcome(self, number: int) -> Run:
        """One of `outcomes`, without replaying the others."""
        return Run.replayed(self._first, _moves(self._in_order[number][1]))

    def lines(self, most: int) -> list[str]:
        """One for each of the first outcomes."""
        texts = [(machine.verdict(), verdicts.lines(machine)) for machine, _ in self._in_order[:most]]
        return [
            f"{verdict}: {'; '.join(lines[:4])}{'; ...' * (len(lines) > 4)}".removesuffix(": ")
            for verdict, lines in texts
        ]

    def rows(self) -> list[dict[str, object]]:
        """One dict per outcome, as `pandas.DataFrame` takes them."""
        return [
            {"verdict": run.verdict, "outcome": "; ".join(verdicts.lines(run.machine)), "schedule": run.schedule}
            for run in self.outcomes
        ]

    @property
    def summary(self) -> str:
        """What was proved and what was not."""
        if self._first.verdict() == "invalid":
            return "the program cannot be run"
        stuck = sum(machine.verdict() == "deadlocks" for machine in self._endings)
        if self.complete and (stuck or not self.missing):
            deadlocks = f"of which {stuck:,} {'is a deadlock' if stuck == 1 else 'are deadlocks'}"
            outcomes = counted(len(self._found), "outcome")
            return f"all schedules give {outcomes}, {deadlocks if stuck else 'and no deadlock'}"
        claims = [self._deadlock_claim()]
        if self.order_matters or not stuck:
            claims.append(self._order_claim())
        if self.stopped:
            claims.insert(0, f"not finished, as {self.stopped}")
        return ". ".join([claims[0], *(claim[0].upper() + claim[1:] for claim in claims[1:])])

    def _deadlock_claim(self) -> str:
        if self.deadlocks:
            return "some schedule deadlocks"
        return "no schedule deadlocks" if self.deadlock_free else "it is not known whether a schedule deadlocks"

    def _order_claim(self) -> str:
        if self.order_matters is None:
            return "it is not known whether the order changes the results"
        if not self.order_matters:
            return "the order cannot change the results, whatever the missing values are"
        return "the order changes the outcome" + ("" if self.complete else ", but in how many ways is not known")

    def _notes(self) -> list[str]:
        return [*gaps.advice(self.missing), *map(str, Run(self._first, self._first, []).warnings[:5])]

    def __repr__(self) -> str:
        return report(f"Search: {self.summary}", self.lines(8), len(self._found), self._notes())


def search(
    program: Program, inputs: Any = None, *, max_states: int = 100_000, progress: Progress | None = None, **options: Any
) -> Search:
    """Try every order that a program's edges allow, and collect the distinct outcomes. The options are those of `run`.

    Orders that cannot differ in outcome are tried once. An interrupt, or `max_states`, ends the search with what it
    has. `progress` is called with the numbers of states and outcomes; by default a long search reports on standard
    error.

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> v = g.variable("v")
    >>> update, seen = g.AssignVariableOp(v, 10.0), g.ReadVariableOp(v)
    >>> tk.search(g.build(seen, update), variables=1)
    Search: all schedules give 2 outcomes, and no deadlock
      runs: returns 1; v = 10
      runs: returns 10; v = 10

    What was not given proves nothing:

    >>> found = tk.search(g.build(seen, update))
    >>> found.deadlock_free, found.order_matters, found.missing
    (True, None, {'variables': ['v']})
    """
    if type(max_states) is not int or max_states < 1:
        raise InputError(f"max_states is {max_states!r}: expected a whole number from 1")
    return Search(start(program, {"inputs": inputs, **options}), max_states, progress)
