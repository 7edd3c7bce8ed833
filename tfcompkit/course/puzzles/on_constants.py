"""Puzzles on what must be constant, and what can be."""

from collections.abc import Iterator

import numpy as np

from tfcompkit.course.puzzles import generated
from tfcompkit.course.puzzles.judging import (
    not_running,
    refusals_are_faults,
    with_tensorflows_facts,
)
from tfcompkit.course.puzzles.puzzle import Fault, Puzzle
from tfcompkit.course.puzzles.same_work import same_op
from tfcompkit.ir.builder import Builder
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.constants.result import consts
from tfcompkit.systems.execution.run import Run, run
from tfcompkit.systems.execution.values import digest, shown
from tfcompkit.systems.jit.result import diagnose
from tfcompkit.systems.pruning.result import prune


def _recompiling() -> Program:
    g = Builder()
    images, rows = g.arg("images"), g.arg("rows", "int32")
    helper = g.function("flatten")
    helper.returns(helper.Reshape(helper.arg("x"), helper.arg("size", "int32"), name="reshape"))
    g.Shape(g.arg("template"), name="measured")
    return g.build(g.call(helper, images, g.Identity(rows, name="wanted"), name="call"))


@refusals_are_faults
def _recompiling_faults(program: Program) -> Iterator[Fault]:
    yield from with_tensorflows_facts(program)
    result = consts(program)
    yield from (result.why(argument) for argument in result.arguments)
    yield from _needs_not_hidden(program)
    for shape in ((3, 2), (2, 1, 6)):
        images = np.arange(np.prod(shape), dtype=np.float32)
        made = run(program, {"images": images, "rows": shape, "template": np.full(shape, -1.0)})
        yield from not_running(made)
        if digest(made.results) != digest([images.reshape(shape)]):
            yield f"with a template of shape {list(shape)} it returns {shown(made.results)}, not images in that shape."
    if not prune(program).keeps("reshape") or not prune(program).keeps("call"):
        yield "the result must still come from the call and its reshape."


def _needs_not_hidden(program: Program) -> Iterator[Fault]:
    if any("_XlaCompileTimeConstantInputs" in op.attrs for op in program.ops):
        yield "that hides the need from the analysis, but XLA still has it."


def _random_length() -> Program:
    g = Builder()
    longest = g.arg("longest", "int32")
    length = g.RandomUniformInt(g.constant([], "int32"), 1, longest, name="length")
    return g.build(g.Less(g.Range(0, length, 1, name="positions"), length, name="mask"))


@refusals_are_faults
def _random_length_faults(program: Program) -> Iterator[Fault]:
    yield from with_tensorflows_facts(program)
    yield from map(repr, diagnose(program).faults)
    yield from _needs_not_hidden(program)
    yield from same_op(_random_length()["length"], program["length"])
    yield from _masks(program, 2)
    yield from _masks(program, 9)
    size = len(_drawn(program, 9, 1).results[0])
    yield from _masks(program, size + 2)  # for which a fixed size is too small


def _drawn(program: Program, longest: int, length: int) -> Run:
    """The run in which the random length comes out so."""
    return run(program, {"longest": longest}, ops={"RandomUniformInt": lambda *_, **__: np.int32(length)})


def _masks(program: Program, longest: int) -> Iterator[Fault]:
    for length in {1, longest // 2, longest - 1}:
        yield from not_running(made := _drawn(program, longest, length))
        size = max(np.size(made.results[0]), length) if made.results else length
        if digest(made.results) != digest([np.arange(size) < length]):
            given = f"with longest={longest} and length={length} it returns {shown(made.results)}"
            yield f"{given}. The positions must count from 0, and the mask be true of the first {length}."


def _at_run_time(op: object) -> bool:
    is_open = isinstance(op, Op) and op.type != "tf.Shape"
    return isinstance(op, Op) and is_open and (op.type == "tf.RandomUniform" or any(map(_at_run_time, op.inputs)))


PUZZLES = {
    "no recompiling": Puzzle(
        "Let no argument have to be constant, and still return `images` in the shape of `template`.",
        _recompiling,
        _recompiling_faults,
        level="easy",
        hints=[
            "`measured` has the same value as `rows`, and passes no mark on.",
            "Give it to `wanted` as its operand.",
        ],
        solution='answer = program.with_operands("wanted", ["measured"])',
        moral="Shapes are known at compile time anyway, so reading one costs no extra compilation.",
        workbench={"show": ["consts"]},
    ),
    "const analysis": Puzzle.writing(
        "Return the ops and arguments that must be constant. Only `tf.Reshape` has a need of its own, for its second "
        "input, and only `tf.Shape` is a metadata op. There are no calls.",
        generated.shapes,
        lambda program: consts(program).marked(),
        hints=[
            "Go through `reversed(program.ops)`, and add some of `op.inputs` to a set.",
            "A marked `Reshape` marks both its inputs. A marked `Shape` marks none.",
        ],
        solution="""
            def answer(program):
                marked = set()
                for op in reversed(program.ops):
                    if op in marked and op.type != "tf.Shape":
                        marked.update(op.inputs)
                    elif op.type == "tf.Reshape":
                        marked.add(op.inputs[1])
                return marked
        """,
        moral="Needs flow against the data, which makes this a backward analysis.",
    ),
    "across calls": Puzzle.writing(
        'Return the arguments of `program["@step"]` that must be constant. The ops are as in Const analysis, with '
        'calls too. A call\'s function is `program[op.attrs["f"]]`, whose ops have `op.function == function`. An '
        "argument is a `tk.Value`, and its `position` is that of the call's input.",
        generated.calls,
        lambda program: consts(program).arguments,
        level="hard",
        hints=[
            "Write a function that gives the needed arguments of one function, and let it call itself.",
            "At a call, mark `op.inputs[x.position]` for each argument `x` that its function needs.",
        ],
        solution="""
            def answer(program):
                def needs(function):
                    marked = set()
                    for op in reversed([op for op in program.ops if op.function == function]):
                        if op in marked and op.type != "tf.Shape":
                            marked.update(op.inputs)
                        elif op.type == "tf.Reshape":
                            marked.add(op.inputs[1])
                        elif "f" in op.attrs:
                            marked.update(op.inputs[x.position] for x in needs(program[op.attrs["f"]]))
                    return [x for x in marked if isinstance(x, tk.Value)]

                return needs(program["@step"])
        """,
        moral="That is the change of March 2020, but for its cache, which `functools.cache` would add.",
    ),
    "random length": Puzzle(
        "Make the program compile, and still return a mask of a random length.",
        _random_length,
        _random_length_faults,
        hints=["`positions` need not stop at `length`. Which argument is always large enough?"],
        solution="""
            start, _, step = program["positions"].operands
            answer = program.with_operands("positions", [start, "longest", step])
        """,
        moral="Fix the size and let the mask carry the randomness: the usual cure.",
        workbench={"show": ["diagnose", "consts"], "select": "positions"},
    ),
    "run time only": Puzzle.writing(
        "Return the ops whose value is known only at run time. `tf.RandomUniform` is the one source of such values, "
        "and the result of `tf.Shape` is always known.",
        generated.noisy,
        lambda program: [*filter(_at_run_time, program.ops)],
        level="easy",
        hints=["Go forwards through `program.ops`, and look at which of `op.inputs` you have already collected."],
        solution="""
            def answer(program):
                late = set()
                for op in program.ops:
                    if op.type == "tf.RandomUniform" or (op.type != "tf.Shape" and late & set(op.inputs)):
                        late.add(op)
                return late
        """,
        moral="A fault is a value that is in this set, and that const analysis marks.",
    ),
}
