"""A program's run as written, as `report` lists it."""

from collections.abc import Sequence
from functools import cached_property

from tfcompkit.explain.result import Finding, Result
from tfcompkit.ir.program import Program
from tfcompkit.systems.effects import meetings
from tfcompkit.systems.execution.run import Run, start
from tfcompkit.systems.execution.verdicts import core

STATUSES = {"deadlocks": "fault", "fails": "fault", "invalid": "warning", "unknown": "warning"}
ONE_OF_SEVERAL = "If other workers run beside this program, run them all together."
ONE_ORDER = "Only the order as written was tried. A search, or run --all, tries the others."


class WrittenRun(Run, Result):  # type: ignore[misc]  # a run's `why` takes no op
    """How a program ends if it runs as it is written. Only what its branches need is computed."""

    name = "run"
    in_workbench = False  # which has a view of its own for runs
    may_refuse = True

    @classmethod
    def bears_on(cls, program: Program) -> bool:
        """In a TensorFlow program, only ops that meet others can hang."""
        return program.dialect == "hlo" or bool(meetings.collectives(program) or meetings.senders(program))

    def __init__(self, program: Program) -> None:
        Result.__init__(self, program)
        first = start(program, {"compute": "control"})
        ended = Run.replayed(first).finish()
        Run.__init__(self, first, ended.machine, ended.moves)

    def _is_in_doubt(self) -> bool:
        """Whether it may have stopped only for lack of data, or because TensorFlow's ops are run as on a CPU."""
        if self.program.dialect == "hlo" or not self.machine.troubles:
            return self.is_open
        return self.is_open or not any(one.op in meetings.collectives(self.program) for one in self.machine.troubles)

    @cached_property
    def findings(self) -> Sequence[Finding]:
        if self.verdict in STATUSES:
            why = self.why()
            stalls = self.machine.stalls()
            if self.verdict == "deadlocks" and stalls[core(stalls)[0]].may_be_elsewhere:
                return [Finding(f"{why.summary} {ONE_OF_SEVERAL}", why.path, status="warning")]
            return [Finding(why.summary, why.path, status="warning" if self._is_in_doubt() else STATUSES[self.verdict])]
        is_assumed = self.program.dialect == "tf" and self.machine.taken_on_trust()
        found = [Finding(self.why().summary)] if is_assumed else []
        has_other_orders = len(self.devices) > 1 and not self.is_scheduled
        return [*found, Finding(ONE_ORDER)] if has_other_orders else found
