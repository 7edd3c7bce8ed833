"""The walk over all schedules, and what it proves."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from tfcompkit.explain.why import counted
from tfcompkit.systems.execution import gaps
from tfcompkit.systems.execution.machine import Machine, Move
from tfcompkit.systems.execution.values import Skipped, digest

Trail = tuple[Move, "Trail"] | None  # the last move, and those before it
Progress = Callable[[int, int], None]


class Ending(NamedTuple):
    machine: Machine
    trail: Trail

    def moves(self) -> list[Move]:
        moves = []
        trail = self.trail
        while trail:
            move, trail = trail
            moves.append(move)
        return moves[::-1]


class Schedules:
    """`endings` has a shortest run for each outcome. `stopped` says why not all schedules were tried, if so."""

    def __init__(self, first: Machine, max_states: int, progress: Progress) -> None:
        self.first = first
        self.endings: dict[Hashable, Ending] = {}
        self.states = 0
        self.stopped = ""
        self._histories: dict[Hashable, Hashable] = {}
        self._has_merged = False  # whether two runs were taken for one that may differ in what they did not compute
        self.survey = self  # a search that gets past every variable with no value
        try:
            self.explore(max_states, progress)
        except KeyboardInterrupt:
            self.stopped = "it was interrupted"
        self._histories.clear()
        if not self.stopped and any(map(_lacks_a_variable, self.machines)):
            again = type(first)(first.program, replace(first.options, compute="control"))
            self.survey = Schedules(again, max_states, progress)
            self.stopped = self.survey.stopped
        if not self.stopped and any(machine.verdict() == "unknown" for machine in self.machines):
            self.stopped = "some runs could not be followed to their end"

    def explore(self, max_states: int, progress: Progress) -> None:
        """Depth first. Only a state with a real choice is copied and remembered."""
        pending: list[tuple[Machine, list[Move], Trail]] = [(self.first, [], None)]
        while pending:
            parent, moves, trail = pending.pop()
            machine = parent.copy()
            moves = moves or machine.enough()
            while len(moves) == 1:
                machine.do(moves[0])
                trail = moves[0], trail
                moves = machine.enough()
            if not moves:
                outcome = machine.outcome()
                if self._is_new(outcome, machine) or machine.steps < self.endings[outcome].machine.steps:
                    self.endings[outcome] = Ending(machine, trail)
            elif self._is_new(machine.key(), machine):
                if self.states >= max_states:
                    self.stopped = f"it reached the limit of {counted(max_states, 'state')}. To go on, raise max_states"
                    return
                self.states += 1
                pending += [(machine, [move], trail) for move in reversed(moves)]
            progress(self.states, len(self.endings))

    def _is_new(self, key: Hashable, machine: Machine) -> bool:
        is_new = key not in self._histories
        history = machine.history()
        self._has_merged |= self._histories.setdefault(key, history) != history
        return is_new

    @property
    def machines(self) -> list[Machine]:
        return [ending.machine for ending in self.endings.values()]

    @cached_property
    def _passed_over(self) -> bool:
        """Whether an op was not run that may wait for or affect others."""
        return any(map(self.first.hides_state, self.survey.first.gaps))

    @cached_property
    def complete(self) -> bool:
        """Whether `outcomes` has each outcome exactly once."""
        if self.stopped or self._passed_over or self.survey is not self:
            return False
        finished = [machine for machine in self.machines if machine.verdict() == "runs"]
        is_known = not any(map(_gaps_in, finished))
        return is_known or (len(finished) == 1 and not self._has_merged)

    @property
    def deadlocks(self) -> bool:
        """Whether a schedule was found that deadlocks."""
        return any(machine.verdict() == "deadlocks" for machine in self.machines)

    @property
    def deadlock_free(self) -> bool:
        """Whether it was proved that no schedule deadlocks."""
        is_open = self.stopped or self._passed_over or self.first.verdict() == "invalid"
        return not (is_open or self.deadlocks or self.survey.deadlocks)

    @cached_property
    def order_matters(self) -> bool | None:
        """True if two schedules were seen to end differently, False if no two can, and None if that is not known."""
        settled = [machine for machine in self.machines if not machine.is_open()]
        if sum(not _gaps_in(machine) for machine in settled) > 1 or len({m.verdict() for m in settled}) > 1:
            return True
        seen: dict[Hashable, Hashable] = {}
        for machine in settled:
            for place, part in machine.parts():
                if not isinstance(part, Skipped) and seen.setdefault(place, digest(part)) != digest(part):
                    return True
        return False if self.complete else None

    @cached_property
    def missing(self) -> gaps.Missing:
        """What was not given, by the option that gives it, as in `{"variables": ["v"], "ops": ["Digamma"]}`."""
        met = {gap for machine in (*self.machines, *self.survey.machines) for gap in _gaps_in(machine)}
        if not met and not self._passed_over:
            return {}
        causes = self.survey.first.gaps | {gap for gap in met if gap.option}
        return gaps.by_option(causes or met)


def _gaps_in(machine: Machine) -> list[Skipped]:
    """The missing data that this run's ending depends on."""
    if machine.verdict() == "runs":
        return [part for _, part in machine.parts() if isinstance(part, Skipped)]
    return [trouble.gap for trouble in machine.troubles if trouble.gap]


def _lacks_a_variable(machine: Machine) -> bool:
    return any(trouble.gap and trouble.verdict == "fails" for trouble in machine.troubles)
