"""Puzzles on pruning."""

from collections.abc import Iterator

from tfcompkit.course.puzzles import generated
from tfcompkit.course.puzzles.judging import (
    declarations_kept,
    must_be_free,
    must_wait,
    refusals_are_faults,
)
from tfcompkit.course.puzzles.puzzle import Fault, Puzzle
from tfcompkit.course.puzzles.same_work import same_work
from tfcompkit.ir.builder import Builder
from tfcompkit.ir.program import Program
from tfcompkit.ir.syntax import CONTROL
from tfcompkit.systems.effects.result import effects
from tfcompkit.systems.pruning.result import prune


def _lost_update() -> Program:
    g = Builder()
    x = g.arg("x")
    g.AssignAddVariableOp(g.variable("seen"), 1.0, name="count")
    g.Square(x, name="unused")
    return g.build(g.Relu(x, name="result"))


@refusals_are_faults
def _lost_update_faults(program: Program) -> Iterator[Fault]:
    pruning = prune(program, method="graph")
    if not pruning.keeps("count"):
        yield pruning.why("count")
    if any(value.type == CONTROL for op in program.module.walk() for value in op.operands):
        yield "a control edge works, but the goal is to do without one."
    if pruning.keeps("unused"):
        yield pruning.why("unused")
    yield from same_work(_lost_update(), program)


def _probe() -> Program:
    g = Builder()
    v = g.variable("weights")
    g.ReadVariableOp(v, name="probe")
    used = g.ReadVariableOp(v, name="used")
    g.AssignSubVariableOp(v, g.arg("step"), name="update")
    return g.build(used, form="flat").with_facts("probe", effects=["write Variable operand 0"])


@refusals_are_faults
def _probe_faults(program: Program) -> Iterator[Fault]:
    yield from declarations_kept(program, "probe")
    if program["probe"].fetched or program["probe"].users:
        yield "nothing may use the probe's result."
    if not prune(program).keeps("probe"):
        yield prune(program).why("probe")
    if [access.resource for access in effects(program).accesses("probe")] != ["variable weights"]:
        yield 'probe must say which variable it means. "read Variable operand 0" is the one that it is given.'
    yield from must_wait(program, "probe", "update")
    yield from must_be_free(program, "probe", "used")
    yield from same_work(_probe(), program)


PUZZLES = {
    "loose ends": Puzzle.writing(
        "Return the ops whose results go nowhere: no op takes them as data, and they are not fetched.",
        generated.graph,
        lambda program: [op for op in program.ops if not op.users and not op.fetched],
        level="easy",
        hints=["Each op in `program.ops` has `users` and `fetched`. One line will do."],
        solution="""
            def answer(program):
                return [op for op in program.ops if not op.users and not op.fetched]
        """,
        moral="These are the first suspects for pruning. Some are spared, and others follow once these have gone.",
    ),
    "lost update": Puzzle(
        "Make `count` survive pruning while `unused` does not, with no control edge added.",
        _lost_update,
        _lost_update_faults,
        level="easy",
        hints=["The worklist starts with two kinds of op. Make `count` one of them."],
        solution='answer = program.with_facts("count", must_execute=True)',
        moral="MustExecute keeps an op alive without ordering it against anything.",
    ),
    "graph pruning": Puzzle.writing(
        "Return the ops that graph pruning keeps.",
        generated.graph,
        lambda program: prune(program).kept,
        hints=[
            "Start a worklist with each op for which `op.fetched` or `op.facts.must_execute` holds.",
            "An op needs its `inputs` and its `control_inputs`. An input that is no `tk.Op` is an argument.",
        ],
        solution="""
            def answer(program):
                kept = [op for op in program.ops if op.fetched or op.facts.must_execute]
                for op in kept:  # the list grows as we go
                    for other in [*op.inputs, *op.control_inputs]:
                        if isinstance(other, tk.Op) and other not in kept:
                            kept.append(other)
                return kept
        """,
        moral="You have written a reachability walk, the commonest kernel in a compiler.",
    ),
    "unused ops": Puzzle.writing(
        "Return the ops that are removed from a flat function. The only op in it that writes is `tf.AssignVariableOp`, "
        "and any op may have MustExecute (`op.facts.must_execute`).",
        generated.flat,
        lambda program: prune(program).pruned,
        hints=[
            "An op stays if it writes, is fetched, has MustExecute, or has a user that stays.",
            "Go through the ops backwards, and each op's users are settled before it is.",
        ],
        solution="""
            def answer(program):
                gone = set()
                for op in reversed(program.ops):
                    matters = op.type == "tf.AssignVariableOp" or op.fetched or op.facts.must_execute
                    if not matters and gone.issuperset(op.users):
                        gone.add(op)
                return gone
        """,
        moral="In the right order, one pass does the work of a worklist.",
    ),
    "honest probe": Puzzle(
        "`probe` claims to write only to stay alive. Keep it, before `update`, but let it run beside `used`.",
        _probe,
        _probe_faults,
        hints=["It takes two changes: one to what `probe` declares under Effects, and one to keep it all the same."],
        solution='answer = program.with_facts("probe", effects=["read Variable operand 0"], must_execute=True)',
        moral="That is the change of December 2021 in small: a true read, and MustExecute.",
        workbench={"select": "probe"},
    ),
}
