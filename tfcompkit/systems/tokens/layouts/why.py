"""Where the layout of a transfer's payload comes from."""

from tfcompkit.explain.why import Step, Why
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.opcodes import STARTS
from tfcompkit.ir.views import Op
from tfcompkit.systems.tokens.layouts.rule import PAYLOAD, Assignment

RULE = (
    "A channel does not tie the layouts of its ends. A send gets a copy of its array in the default layout, "
    "and a recv gets the layout that its users need."
)
RULE_OF_2018 = "The received data fixes the layout of its channel, and the send gets a copy if its operand has another."


def explain(assignment: Assignment, start: int) -> Why:
    program = assignment.program
    op = Op(program, start)
    if hlo.opcode(program, start) not in STARTS:
        raise InputError(f"{op} is no send or recv: expected one of those, or its done")
    reason, steps = _reason(assignment, start)
    path = [op, *(step.op for step in steps)]
    if assignment.needs_copy(start):
        source = Op(program, hlo.operands(program, start)[0])
        steps.append(Step(f"{source} is {assignment.shape(source.index).text}, so it is copied first", source))
    verb = "sends" if hlo.opcode(program, start) == "send" else "receives"
    summary = f"{op} {verb} {assignment.payload(start).text}: {reason}."
    return Why(summary, steps, RULE_OF_2018 if hlo.is_2018(program) else RULE, path)


def _reason(assignment: Assignment, start: int) -> tuple[str, list[Step]]:
    program = assignment.program
    if start in assignment.recv_of:
        recv = Op(program, assignment.recv_of[start])
        step = Step(explain(assignment, recv.index).summary.rstrip("."), recv)
        return f"{recv} fixes the layout of the channel", [step]
    if assignment.takes_default(start):
        return "a send always takes the default layout", []
    if choice := assignment.chosen.get(assignment.buffer(start, PAYLOAD)):
        anchor = Op(program, choice.anchor)
        role = "parameter" if hlo.opcode(program, choice.anchor) == "parameter" else "result"
        return f"that suits the layout declared for {anchor}", [Step(f"{anchor} is the entry's {role}", anchor)]
    return "nothing asks for another layout than the default", []
