"""Whether an HLO module is valid, with every fault and with warnings for what XLA no longer checks."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from tfcompkit.explain.marks import Marks, flags_of
from tfcompkit.explain.result import PRINTED, Finding, Thing, only
from tfcompkit.explain.unknown_ops import unknown_op_warnings
from tfcompkit.explain.why import Step, Why, counted, report
from tfcompkit.ir.graph import Edges
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.tokens import channels
from tfcompkit.systems.tokens.channels import Channel
from tfcompkit.systems.tokens.hlo_result import HloResult
from tfcompkit.systems.tokens.verifier import rule
from tfcompkit.systems.tokens.verifier.order_rule import check_order
from tfcompkit.systems.tokens.verifier.violation import RULES, Violation


class Verification(HloResult):
    """`faults` make a module invalid. `warnings` do not, but the module may well hang or go wrong when it runs."""

    name = "verify"
    title = "Verification"
    label = "Verifier"
    lists_warnings = True
    warnings: list[Violation]  # type: ignore[assignment]  # a Hazard's fields, and the other instructions involved

    def __init__(self, program: Program, order: bool = False) -> None:
        super().__init__(program)
        faults, warnings = rule.verify(program)
        if order:
            faults += check_order(program)
        warnings += [Violation(*found) for found in unknown_op_warnings(program, "it is not checked")]
        self.faults = _in_text_order(faults)
        self.warnings = _in_text_order(warnings)

    @property
    def valid(self) -> bool:
        return not self.faults

    @property
    def channels(self) -> list[Channel]:
        """The sends and recvs that belong together, each with its done."""
        return channels.channels(self.original)

    @cached_property
    def findings(self) -> Sequence[Finding]:
        faults = [_finding(found, "fault") for found in self.faults]
        return faults + [_finding(found, "warning") for found in self.warnings]

    @property
    def heading(self) -> str:
        warnings = counted(len(self.warnings), "warning")
        if self.valid:
            return f"valid, with {warnings}" if self.warnings else "valid"
        verdict = f"invalid, with {counted(len(self.faults), 'fault')}"
        return f"{verdict} and {warnings}" if self.warnings else verdict

    def reported(self) -> Sequence[Finding]:
        """The faults. A report lists every result's warnings by itself."""
        return self.findings[: len(self.faults)]

    def to_dict(self) -> dict[str, Any]:
        return {"valid": self.valid, "findings": self.rows()}

    def __repr__(self) -> str:
        lines = [finding.text for finding in self.findings[:PRINTED]]
        return report(f"{self.title}: {self.heading}", lines, len(self.findings))

    def thing(self, reference: object) -> Op:
        return self.original[reference]

    def _violations_at(self, op: Thing) -> list[Violation]:
        return [found for found in (*self.faults, *self.warnings) if found.op == op]

    def explains(self, things: Sequence[Thing]) -> bool:
        return len(things) == 1 and bool(self._violations_at(things[0]))

    def explain(self, *things: Thing) -> Why:
        """What is wrong with an instruction, if anything."""
        op = Op(self.original, only(things).index)
        violations = self._violations_at(op)
        if not violations:
            kind = "pairing" if hlo.opcode(self.original, op.index) in rule.DONE_OF else "shape"
            return Why(f"{op} breaks no rule.", [], RULES[kind], [op])
        first, *rest = violations
        verdict = "is invalid" if first in self.faults else "is valid, but suspect"
        steps = [Step(found.message, op) for found in rest]
        steps += [Step(f"{other} is involved", other) for found in violations for other in found.others[:6]]
        return Why(f"{op} {verdict}: {first.message}.", steps, RULES[first.kind], [*first.others[:6], op])

    def marks(self) -> Marks:
        invalid = flags_of(self.original, (found.op for found in self.faults))
        suspect = flags_of(self.original, (found.op for found in self.warnings))
        meetings = Edges.of(channels.meetings(self.original))
        return Marks({"invalid": invalid, "suspect": suspect}, {"channel": meetings})


def _in_text_order(violations: Iterable[Violation]) -> list[Violation]:
    return sorted(violations, key=lambda found: found.op.index)


def _finding(found: Violation, severity: str) -> Finding:
    text = repr(found) if severity == "fault" else f"warning: {found!r}"
    return Finding(text, [found.op], {"severity": severity, **found.to_dict()}, severity)


def verify(program: Program, *, order: bool = False) -> Verification:
    """Check an HLO module, or a group of them, as XLA's verifier does, but go on after the first fault.

    `order` adds XLA's own check for deadlocks, with the order of the text as the schedule.

    >>> import tfcompkit as tk
    >>> b = tk.HloBuilder()
    >>> x = b.parameter("f32[4]", name="x")
    >>> tk.verify(b.build(b.op("send", x, x, channel_id=1)))
    Verification: invalid, with 1 fault and 2 warnings
      send: it has 0 users: expected one, its send-done
      warning: send: it takes x, which is f32[4]: expected a token
      warning: send: this send on channel 1 has no recv in this program, so that must be in another
    """
    return Verification(program, order)
