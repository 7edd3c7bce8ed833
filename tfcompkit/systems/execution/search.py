"""Every outcome that some schedule can give."""

from functools import cached_property
from typing import Any

from tfcompkit.explain.why import Shown, counted, report
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.program import Program
from tfcompkit.ir.progress import counter
from tfcompkit.systems.execution import gaps, verdicts
from tfcompkit.systems.execution.run import Run, Runnable, start
from tfcompkit.systems.execution.schedules import Ending, Progress, Schedules


class Search(Schedules, Shown):
    """`outcomes` has a run for each outcome that could be told from the others.

    It is `complete` only if no schedule can give another, whatever the values that were not given. `deadlock_free`
    and `order_matters` say what was proved, and `missing` what has to be given to prove more.
    """

    @property
    def program(self) -> Program:
        return self.first.program

    @cached_property
    def _ranked(self) -> list[Ending]:
        def rank(ending: Ending) -> tuple[bool, bool, int, list[str]]:
            machine = ending.machine
            return machine.verdict() == "runs", machine.is_open(), machine.steps, verdicts.lines(machine)

        return sorted(self.endings.values(), key=rank)

    @cached_property
    def outcomes(self) -> list[Run]:
        """Those that go wrong come first. Each has a short `schedule`."""
        return [self.outcome(number) for number in range(len(self.endings))]

    def outcome(self, number: int) -> Run:
        """One of `outcomes`, without replaying the others."""
        return Run.replayed(self.first, self._ranked[number].moves())

    @property
    def worst(self) -> Run | None:
        """The first of `outcomes`, if there is one."""
        return self.outcome(0) if self.endings else None

    def lines(self, most: int) -> list[str]:
        """One for each of the first outcomes."""
        found = []
        for machine, _ in self._ranked[:most]:
            lines = verdicts.lines(machine)
            if len(lines) > 4:
                lines[4:] = ["..."]
            found.append(f"{machine.verdict()}: {'; '.join(lines)}".removesuffix(": "))
        return found

    def rows(self) -> list[dict[str, object]]:
        """One dict per outcome, as `pandas.DataFrame` takes them."""
        return [
            {"verdict": run.verdict, "outcome": "; ".join(run.lines()), "schedule": run.schedule}
            for run in self.outcomes
        ]

    @property
    def summary(self) -> str:
        """What was proved and what was not."""
        if self.first.verdict() == "invalid":
            return "the program cannot be run"
        stuck = sum(machine.verdict() == "deadlocks" for machine in self.machines)
        if self.complete and (stuck or not self.missing):
            deadlocks = f"of which {stuck:,} {'is a deadlock' if stuck == 1 else 'are deadlocks'}"
            outcomes = counted(len(self.endings), "outcome")
            return f"all schedules give {outcomes}, {deadlocks if stuck else 'and no deadlock'}"
        sentences = [f"not finished, as {self.stopped}"] if self.stopped else []
        sentences.append(self._on_deadlocks())
        if self.order_matters or not stuck:
            sentences.append(self._on_order())
        return ". ".join([sentences[0], *map(str.capitalize, sentences[1:])])

    def _on_deadlocks(self) -> str:
        if self.deadlocks:
            return "some schedule deadlocks"
        return "no schedule deadlocks" if self.deadlock_free else "it is not known whether a schedule deadlocks"

    def _on_order(self) -> str:
        if self.order_matters is None:
            return "it is not known whether the order changes the results"
        if not self.order_matters:
            return "the order cannot change the results, whatever the missing values are"
        return "the order changes the outcome" + ("" if self.complete else ", but in how many ways is not known")

    def __repr__(self) -> str:
        notes = [*gaps.advice(self.missing), *verdicts.warnings(self.first)[:5]]
        return report(f"Search: {self.summary}", self.lines(8), len(self.endings), notes)


def search(
    program: Runnable,
    inputs: Any = None,
    *,
    max_states: int = 100_000,
    progress: Progress | None = None,
    **options: Any,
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
    first = start(program, {"inputs": inputs, **options})
    with counter("Searching (interrupt to stop)", "states", wanted=progress is None) as bar:
        return Search(first, max_states, progress or (lambda states, _: bar.update(states - bar.n)))
