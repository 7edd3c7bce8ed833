"""Puzzles on the order, the values and the domains of HLO."""

from collections.abc import Iterator
from itertools import combinations

from tfcompkit.course.puzzles import generated
from tfcompkit.course.puzzles.judging import (
    refusals_are_faults,
    valid,
)
from tfcompkit.course.puzzles.puzzle import Fault, Puzzle
from tfcompkit.course.puzzles.same_work import same_work
from tfcompkit.explain.why import counted
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.builder import HloBuilder
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.tokens.dataflow.result import dataflow
from tfcompkit.systems.tokens.domains.result import isolate_domains
from tfcompkit.systems.tokens.ordering.result import ordering


def _letter() -> Program:
    b = HloBuilder("letter")
    for channel, name in enumerate(("header", "body", "log"), 1):
        b.send(b.parameter("f32[4]", name=f"{name}_data"), channel=channel, name=name)
    return b.build(b.recv("f32[]", channel=4, name="receipt"))


@refusals_are_faults
def _letter_faults(program: Program) -> Iterator[Fault]:
    yield from valid(program)
    yield from same_work(_letter(), program)
    order = ordering(program)
    if any(hlo.predecessors(program, op.index) for op in program.ops):
        yield "do it with tokens alone, without a control edge."
    for first, second in (("header", "body_start"), ("body", "receipt_start")):
        if not order.ordered(first, second) or order.why(first, second).path[0].name != first:
            yield f"{second} must wait for {first}. {order.why(first, second).summary}"
    for other in ("header", "body", "receipt_start"):
        for half in ("log_start", "log"):
            if order.ordered(half, other):
                yield f"the log must hold nothing up, and wait for nothing. {order.why(half, other).summary}"


def _relay() -> Program:
    b = HloBuilder("relay")
    data = b.recv("f32[4]", channel=1, sharding=0, name="data")
    squared, negated = b.multiply(data, data, name="squared"), b.negate(data, sharding=1, name="negated")
    return b.build(b.send(b.add(squared, negated, name="total"), channel=2, sharding=1, name="result"))


@refusals_are_faults
def _relay_faults(program: Program) -> Iterator[Fault]:
    yield from valid(program)
    yield from same_work(_relay(), program)
    for name, device in (("data_start", 0), ("data_done", 0), ("negated", 1), ("result_start", 1), ("result", 1)):
        if hlo.device_in(hlo.sharding(program, program[name].index)) != device:
            yield f"{name} must stay on device {device}."
    if (count := isolate_domains(program).count) > 1:
        yield f"`isolate_domains` still makes {counted(count, 'domain instruction')}."


def _token_order(program: Program) -> list[tuple[Op, Op]]:
    starts, order = [op for op in program.ops if op.type in ("hlo.send", "hlo.recv")], ordering(program)
    return [(first, second) for first, second in combinations(starts, 2) if order.ordered(first, second)]


def _origins(program: Program) -> dict[Op, Op]:
    flow, elements = dataflow(program), program.find("get-tuple-element")
    return {op: flow.sources(op)[0].op for op in elements if not op.results[0].type.startswith("(")}


PUZZLES = {
    "letter": Puzzle(
        "By tokens alone, put the body after the header and the receipt after the body, and leave the log free.",
        _letter,
        _letter_faults,
        level="easy",
        hints=["Select the start that must wait, and under Token choose the done that it waits for. Do that twice."],
        solution='answer = program.with_token("body_start", "header").with_token("receipt_start", "body")',
        moral="A token orders just the transfers that you thread it through, and leaves the rest to the compiler.",
        workbench={"select": "body_start", "show": ["ordering"]},
    ),
    "token order": Puzzle.writing(
        "Return each pair of starts (`hlo.send` or `hlo.recv`) of which the first must come before the second.",
        generated.transfers,
        _token_order,
        hints=[
            "A token is an operand like any other, and so is received data. `op.inputs` has both.",
            "For each op in turn, collect the set of all that lie behind it.",
        ],
        solution="""
            def answer(program):
                behind = {}
                for op in program.ops:
                    behind[op] = set(op.inputs).union(*(behind[other] for other in op.inputs))
                starts = [op for op in program.ops if op.type in ("hlo.send", "hlo.recv")]
                return [(first, second) for second in starts for first in starts if first in behind[second]]
        """,
        moral="You needed no rule for tokens. That is why they were made values.",
    ),
    "relay": Puzzle(
        "Leave only one crossing between domains, with the transfers and `negated` still on their devices.",
        _relay,
        _relay_faults,
        hints=["`negated` is on device 1, so the data must go there anyway. Who else could use that copy?"],
        solution='answer = program.with_sharding("squared", 1).with_sharding("total", 1)',
        moral="Edges from one value to users on one device share a domain instruction, so the data crosses once.",
        workbench={"select": "squared", "show": ["domains"]},
    ),
    "origins": Puzzle.writing(
        "Return a dict: for each `hlo.get-tuple-element` whose result is an array, the op that defined that array. "
        'The element\'s number is `op.attrs["index"]`, and every tuple is made by an `hlo.tuple`.',
        generated.tuples,
        _origins,
        level="hard",
        hints=[
            "Write `maker(op)`: for most ops that is the op itself. For an element, first find the maker of its tuple.",
            "What you take out may be another element, or a tuple. Leave the tuples out of your answer.",
        ],
        solution="""
            def answer(program):
                def maker(op):
                    if op.type != "hlo.get-tuple-element":
                        return op
                    return maker(maker(op.inputs[0]).inputs[op.attrs["index"]])

                return {op: maker(op) for op in program.ops if maker(op) != op and maker(op).type != "hlo.tuple"}
        """,
        moral="Tuples only pass on what they are given. So do sends, loops and calls, in the full analysis.",
    ),
}
