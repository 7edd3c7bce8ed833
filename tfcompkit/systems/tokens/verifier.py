"""Whether an HLO module is valid, with every fault and with warnings for what XLA no longer checks."""

from collections.abc import Iterable

from tfcompkit.explain.why import Shown, Step, Why, counted, report
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.program import HloProgram, checked_hlo
from tfcompkit.ir.program import Program
from tfcompkit.systems.tokens import channels, checks
from tfcompkit.systems.tokens.channels import Channel
from tfcompkit.systems.tokens.findings import RULES, Finding
from tfcompkit.systems.tokens.order_check import order_faults

SHOWN = 20


def _in_order(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda found: found.op.index)


class Verification(Shown):
    """`faults` make a module invalid. `warnings` do not, but the module may well hang or go wrong when it runs."""

    def __init__(self, program: HloProgram, order: bool) -> None:
        self.program, in_2018 = program, program.landmark("tokens") != "today"
        faults, warnings = (
            [found for check in checks.ALWAYS for found in check(program)],
            [*checks.changing_loops(program)],
        )
        (faults if in_2018 else warnings).extend([*checks.token_faults(program), *channels.mismatched(program)])
        (faults if in_2018 and len(program.entries) > 1 else warnings).extend(channels.unmatched(program))
        faults += order_faults(program) if order else []
        self.faults, self.warnings = _in_order(faults), _in_order(warnings)

    @property
    def valid(self) -> bool:
        return not self.faults

    @property
    def channels(self) -> list[Channel]:
        """The sends and recvs that belong together, each with its done."""
        return channels.channels(self.program)

    def why(self, op: object) -> Why:
        """What is wrong with an instruction, if anything."""
        view = self.program[op]
        found = [item for item in (*self.faults, *self.warnings) if item.op == view]
        if not found:
            rule = RULES["pairing" if hlo.opcode(self.program, view.index) in checks.HALVES else "shape"]
            return Why(f"{view} breaks no rule.", [], rule, [view], None, "verify")
        verdict = "is invalid" if found[0] in self.faults else "is valid, but suspect"
        steps = [Step(item.message, view) for item in found[1:]]
        steps += [Step(f"{other} is involved", other) for item in found for other in item.others[:6]]
        path = [*found[0].others[:6], view]
        return Why(f"{view} {verdict}: {found[0].message}.", steps, RULES[found[0].kind], path, None, "verify")

    def rows(self) -> list[dict[str, object]]:
        """One dict per fault or warning, as `pandas.DataFrame` takes them."""
        return [
            {"severity": severity, "kind": kind, "op": op.name, "line": op.line, "message": message}
            for severity, findings in (("fault", self.faults), ("warning", self.warnings))
            for kind, op, message, _ in findings
        ]

    def __repr__(self) -> str:
        verdict = f"invalid, with {counted(len(self.faults), 'fault')}" if self.faults else "valid"
        lines = [*map(repr, self.faults[:SHOWN]), *(f"warning: {found!r}" for found in self.warnings[:SHOWN])][:SHOWN]
        more = f"{' and' if self.faults else ', with'} {counted(len(self.warnings), 'warning')}" * bool(self.warnings)
        return report(f"Verification: {verdict}{more}", lines, len(self.faults) + len(self.warnings))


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
    return Verification(checked_hlo(program), order)
