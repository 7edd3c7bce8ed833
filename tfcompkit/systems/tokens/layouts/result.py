"""The result of layout assignment."""

from collections.abc import Sequence
from functools import cached_property

from tfcompkit.explain.marks import Marks
from tfcompkit.explain.result import Finding, Lazy, Thing, only
from tfcompkit.explain.why import Why, counted
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.opcodes import STARTS
from tfcompkit.ir.hlo.program import HloProgram
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.tokens.hlo_result import HloResult
from tfcompkit.systems.tokens.layouts import rule, why


class Layouts(HloResult):
    """The layout of each transfer's payload.

    `transfers` gives each payload with its layout. `program` has those layouts, and the copies they need."""

    name = "layouts"
    title = "Layouts"
    rows_key = "transfers"
    in_report = False
    may_refuse = True

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self._assignment = rule.Assignment(program)
        self._starts = hlo.rows_of(program, *STARTS)

    @cached_property
    def program(self) -> HloProgram:
        return rule.laid_out(self.original, self._assignment)

    @property
    def transfers(self) -> dict[Op, str]:
        return {Op(self.original, op): self._assignment.payload(op).text for op in self._starts.tolist()}

    def shape(self, op: object) -> str:
        """Any instruction's shape, with the layouts that it gets here."""
        return self._assignment.shape(self.thing(op).index).text

    @cached_property
    def findings(self) -> Sequence[Finding]:
        def finding(start: int) -> Finding:
            op = Op(self.original, start)
            payload = self._assignment.payload(start).text
            is_copied = self._assignment.needs_copy(start)
            text = f"{op}: {payload}, from a copy" if is_copied else f"{op}: {payload}"
            return Finding(text, [op], {"op": op.name, "payload": payload, "copied": is_copied})

        return Lazy(self._starts, finding)

    @property
    def heading(self) -> str:
        return counted(len(self._starts), "transfer")

    def explains(self, things: Sequence[Thing]) -> bool:
        if len(things) != 1 or not super().explains(things):
            return False
        return hlo.halves(self.original, things[0].index)[0] in self._starts

    def explain(self, *things: Thing) -> Why:
        return why.explain(self._assignment, hlo.halves(self.original, only(things).index)[0])

    def marks(self) -> Marks:
        return Marks()

    def note(self, op: Op) -> str:
        if hlo.opcode(self.original, op.index) not in STARTS:
            return ""
        layout = self._assignment.payload(op.index).layout
        if not layout:
            return ""
        return f"layout {{{layout}}}, copied" if self._assignment.needs_copy(op.index) else f"layout {{{layout}}}"

    def figures(self) -> dict[str, str]:
        return {f"payload of {op}": payload for op, payload in self.transfers.items()}


def assign_layouts(program: Program) -> Layouts:
    """Give the payload of each send and recv a layout. In 2018 the recv's layout bound the send; today it does not.

    >>> import tfcompkit as tk
    >>> b = tk.HloBuilder()
    >>> out = b.send(b.parameter("f32[2,3]{0,1}"), channel=1, name="out")
    >>> module = b.build(b.recv("f32[2,3]{0,1}", channel=1, name="back"))
    >>> tk.assign_layouts(module)
    Layouts: 2 transfers
      out_start: f32[2,3]{1,0}, from a copy
      back_start: f32[2,3]{0,1}
    >>> tk.assign_layouts(module.with_landmark("tokens", "after")).why("out").summary
    'out_start sends f32[2,3]{0,1}: back_start fixes the layout of the channel.'
    """
    return Layouts(program)
