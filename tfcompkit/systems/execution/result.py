"""A module's run as written, as `report` lists it."""

from collections.abc import Sequence
from functools import cached_property

from tfcompkit.explain.result import Finding, Result
from tfcompkit.ir.program import Program
from tfcompkit.systems.execution.run import Run, start

STATUSES = {"deadlocks": "fault", "fails": "fault", "invalid": "warning", "unknown": "warning"}
ONE_ORDER = "Only the order as written was tried. A search, or run --all, tries the others."


class WrittenRun(Run, Result):  # type: ignore[misc]  # a run's `why` takes no op
    """How a module ends if it runs as it is written. Only what its branches need is computed."""

    name = "run"
    dialects = ("hlo",)
    in_workbench = False  # which has a view of its own for runs
    may_refuse = True

    def __init__(self, program: Program) -> None:
        Result.__init__(self, program)
        first = start(program, {"compute": "control"})
        ended = Run.replayed(first).finish()
        Run.__init__(self, first, ended.machine, ended.moves)

    @cached_property
    def findings(self) -> Sequence[Finding]:
        if self.verdict in STATUSES:
            why = self.why()
            return [Finding(why.summary, why.path, status=STATUSES[self.verdict])]
        has_other_orders = len(self.devices) > 1 and not self.is_scheduled
        return [Finding(ONE_ORDER)] if has_other_orders else []
