"""Puzzles on what stands between a function and XLA."""

from collections.abc import Iterator, Mapping

import numpy as np

from tfcompkit.course.puzzles.judging import not_running, refusals_are_faults, with_tensorflows_facts
from tfcompkit.course.puzzles.puzzle import Fault, Puzzle
from tfcompkit.course.puzzles.same_work import same_op
from tfcompkit.ir.builder import Builder
from tfcompkit.ir.program import Program
from tfcompkit.ir.rewriter import Rewriter
from tfcompkit.systems.execution.run import run
from tfcompkit.systems.execution.values import digest, shown
from tfcompkit.systems.jit.result import diagnose

ANY_SHAPE = "tensor<*xf32>"
MOST_STEPS = 400  # an edit may leave a loop without end
ROWS = "tensor<2x3xf32>"
ONE_ROW = "tensor<1x3xf32>"


def _compiles(program: Program) -> Iterator[Fault]:
    yield from with_tensorflows_facts(program)
    yield from (fault.why() for fault in diagnose(program, "@step").faults)


def _same_results(start: Program, program: Program, inputs: Mapping[str, object]) -> Iterator[Fault]:
    yield from not_running(made := run(program, inputs, max_steps=MOST_STEPS))
    wanted = run(start, inputs).results
    if digest(made.results) != digest(wanted):
        given = " and ".join(f"{name}={np.array(value).tolist()}" for name, value in inputs.items())
        yield f"with {given} it returns {shown(made.results)}, not {shown(wanted)}."


def _two_ranks() -> Program:
    g = Builder()
    batch, running = g.function("from_batch"), g.function("from_history")
    batch.returns(batch.Mean(batch.arg("rows", ROWS), 0, keep_dims=False, name="batch_mean", types=ANY_SHAPE))
    batch.arg("history", ONE_ROW)
    running.arg("rows", ROWS)
    running.returns(running.Identity(running.arg("history", ONE_ROW), name="old_mean", types=ANY_SHAPE))
    training, x, past = g.arg("training", "bool"), g.arg("x", ROWS), g.arg("past", ONE_ROW)
    mean = g.If(training, x, past, then_branch=batch, else_branch=running, name="mean")
    return g.build(g.Sub(x, mean, name="centred"))


@refusals_are_faults
def _two_ranks_faults(program: Program) -> Iterator[Fault]:
    yield from _compiles(program)
    for training in (True, False):
        inputs = {"training": training, "x": [[1.0, 5.0, 2.0], [3.0, 9.0, 8.0]], "past": [[4.0, -1.0, 7.0]]}
        yield from _same_results(_two_ranks(), program, inputs)


def _fibonacci() -> Program:
    g = Builder()
    goes_on, body = g.function("goes_on"), g.function("body")
    left = goes_on.arg("left", "int32")
    goes_on.arg("numbers", ANY_SHAPE)
    goes_on.returns(goes_on.Greater(left, 0, name="is_left"))
    left, numbers = body.arg("left", "int32"), body.arg("numbers", ANY_SHAPE)
    last_two = body.StridedSlice(numbers, [-2], [0], [1], end_mask=1, name="last_two", types=ANY_SHAPE)
    following = body.Sum(last_two, 0, keep_dims=True, name="following", types=ANY_SHAPE)
    longer = body.ConcatV2([numbers, following], 0, name="longer", types=ANY_SHAPE)
    body.StridedSlice(longer, [1], [0], [1], end_mask=1, name="all_but_first", types=ANY_SHAPE)
    body.returns(body.Sub(left, 1, name="fewer"), body.Identity(longer, name="kept"))
    turns, start = g.arg("turns", "int32"), g.arg("start", "tensor<2xf32>")
    loop = g.While(turns, start, cond=goes_on, body=body, name="series", types=["int32", ANY_SHAPE])
    return g.build(g.StridedSlice(loop[1], [-1], [0], [1], end_mask=1, name="last", types=ANY_SHAPE))


@refusals_are_faults
def _fibonacci_faults(program: Program) -> Iterator[Fault]:
    yield from _compiles(program)
    for turns in (1, 5):
        yield from _same_results(_fibonacci(), program, {"turns": turns, "start": [2.0, 1.0]})


def _unheard_check() -> Program:
    g = Builder()
    compiled = g.function("compiled")
    logarithm = compiled.Log(compiled.arg("x"), name="logarithm")
    compiled.returns(compiled.CheckNumerics(logarithm, message="not finite", name="check"))
    call = g.call(compiled, g.arg("x"), _XlaMustCompile=True, name="call")
    return g.build(g.Neg(call, name="loss"))


def _as_xla_runs_it(program: Program) -> Program:
    rewriter = Rewriter(program)
    for change in diagnose(program).changes:
        if change.op.type == "tf.CheckNumerics":
            rewriter.replace_all_uses(change.op, change.op.operands[0])
        rewriter.erase(change.op)
    return rewriter.apply()


@refusals_are_faults
def _unheard_check_faults(program: Program) -> Iterator[Fault]:
    yield from with_tensorflows_facts(program)
    yield from same_op(_unheard_check()["call"], program["call"])
    for x in (0.5, 1.0, 3.0):
        yield from _same_results(_unheard_check(), program, {"x": x})
    for x in (-1.0, 0.0):
        made = run(_as_xla_runs_it(program), {"x": x})
        if made.verdict == "runs":
            yield f"under XLA, with x={x} it returns {shown(made.results)} and raises no error."


PUZZLES = {
    "two ranks": Puzzle(
        "Make the program compile, with the same result for either value of `training`.",
        _two_ranks,
        _two_ranks_faults,
        level="easy",
        hints=["Which branch loses an axis?", "`Mean` has an attribute `keep_dims`."],
        solution='answer = program.with_attr("batch_mean", keep_dims=True)',
        moral="Broadcasting hides a difference of rank, but only after the branches have met.",
        workbench={"show": ["diagnose"], "select": "mean"},
    ),
    "short memory": Puzzle(
        "The loop adds a Fibonacci number in each turn. Make it compile, and still return the last one.",
        _fibonacci,
        _fibonacci_faults,
        hints=["How many of the numbers does the next turn need?", "Nothing uses `all_but_first` yet."],
        solution='answer = program.with_operands("kept", ["all_but_first"])',
        moral="A loop may build anything in a turn, so long as it hands on the shape that it got.",
        workbench={"show": ["diagnose"], "select": "longer"},
    ),
    "unheard check": Puzzle(
        "A loss that is not finite must raise an error, though `call` stays compiled.",
        _unheard_check,
        _unheard_check_faults,
        hints=[
            "XLA drops `check`, but it compiles only what is inside `@compiled`.",
            "Add a `CheckNumerics` to `@step`, give it `call`, and let `loss` take it.",
        ],
        solution="""
            checked = program.with_op("CheckNumerics", "call", message="not finite", name="outside")
            answer = checked.with_operands("loss", ["outside"])
        """,
        moral="Compute inside, and complain outside.",
        workbench={"show": ["diagnose"], "select": "check"},
    ),
}
