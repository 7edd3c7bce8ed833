"""What the results of the analyses of HLO have in common."""

from collections.abc import Sequence

from tfcompkit.explain.result import Result, Thing
from tfcompkit.ir.hlo import edits
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.program import HloProgram, Position
from tfcompkit.ir.views import Op


class HloResult(Result):
    dialects = ("hlo",)
    of_unknown_op = "it is taken for a custom call that has a side effect and makes new values"
    original: HloProgram

    def thing(self, reference: object) -> Op:
        return Op(self.original, edits.instruction(self.original, reference))

    def explains(self, things: Sequence[Thing]) -> bool:
        """Whole instructions only: a click on a port asks about values."""
        return self._are_instructions(things) and not any(isinstance(thing, Position) for thing in things)

    def _are_instructions(self, things: Sequence[Thing]) -> bool:
        return all(hlo.is_instruction(self.original)[thing.index] for thing in things)
