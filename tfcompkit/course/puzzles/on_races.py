"""Puzzles on programs whose outcome depends on the schedule."""

from collections.abc import Iterator
from typing import Any

from tfcompkit.course.puzzles import generated
from tfcompkit.course.puzzles.judging import always_runs, are_pairs, refusals_are_faults
from tfcompkit.course.puzzles.puzzle import Fault, Puzzle
from tfcompkit.ir.builder import Builder
from tfcompkit.ir.program import Program
from tfcompkit.systems.effects.aliases_result import aliases
from tfcompkit.systems.effects.result import effects
from tfcompkit.systems.execution.races.result import races
from tfcompkit.systems.execution.search import search
from tfcompkit.systems.execution.values import shown
from tfcompkit.systems.pruning.result import prune


def _lost_count() -> Program:
    g = Builder()
    total, writes = g.variable("total"), []
    for n in (1, 2):
        writes.append(
            g.AssignVariableOp(total, g.AddV2(g.ReadVariableOp(total, name=f"read_{n}"), 1.0), name=f"write_{n}")
        )
    return g.build(*writes, g.AssignAddVariableOp(g.variable("steps"), 1.0, name="tick"))


@refusals_are_faults
def _lost_count_faults(program: Program) -> Iterator[Fault]:
    for first in (0, 10):
        yield from always_runs(found := search(program, variables=first))
        for run in found.outcomes:
            if shown(run.state.get("total")) != str(first + 2) or shown(run.state.get("steps")) != str(first + 1):
                order = ", ".join(pick.op for pick in run.schedule)
                total, steps = (shown(run.state.get(name, first)) for name in ("total", "steps"))
                yield f"from {first}, the order {order} leaves total at {total} and steps at {steps}.", run
            if run.results:
                yield "the program must still return nothing."
    for name in ("read_1", "write_1", "read_2", "write_2", "tick"):
        if program[name].type != _lost_count()[name].type or not prune(program).keeps(name):
            yield f"{name} must still do its work."
    for other in ("read_1", "write_1", "read_2", "write_2"):
        if effects(program).ordered("tick", other):
            yield f"tick must stay free. {effects(program).why('tick', other).summary}"


def _transfer() -> Program:
    g = Builder()
    left, right = g.variable("left"), g.variable("right")
    take = g.AssignSubVariableOp(left, 10.0, name="take")
    give = g.AssignAddVariableOp(right, 10.0, after=take, name="give")
    reads = g.ReadVariableOp(left, name="see_left"), g.ReadVariableOp(right, name="see_right")
    return g.build(g.AddV2(*reads, name="total"), give)


def _three_workers() -> Program:
    g = Builder()
    total, writes = g.variable("total"), list[Any]()
    for worker in "ab":
        for n in (1, 2, 3):
            read = g.ReadVariableOp(total, after=writes[-1:] * (n > 1), name=f"{worker}_read_{n}")
            writes.append(g.AssignVariableOp(total, g.AddV2(read, 1.0), name=f"{worker}_write_{n}"))
    return g.build(writes[2], writes[5])


PUZZLES = {
    "free money": Puzzle.scheduling(
        "Two accounts hold 100 each, and 10 is moved from one to the other. Make the total that is read come to 210.",
        _transfer,
        lambda run: run.results[0] == 210,
        {"variables": 100},
        level="easy",
        hints=["Read one account before the money leaves it, and the other after it has arrived."],
        solution='answer = ["see_left", "take", "give", "see_right"]',
        moral="Each read was right when it was made, and their sum was never right.",
    ),
    "lost count": Puzzle(
        "From 0, let every schedule leave `total` at 2 and `steps` at 1, and keep `tick` free of the other ops.",
        _lost_count,
        _lost_count_faults,
        hints=["One control edge is enough. What must be over before the second worker reads?"],
        solution='answer = program.with_control_edge("write_1", "read_2")',
        moral="Ordering the two writes is not enough: the second read must see the first write.",
        workbench={"show": ["races"]},
    ),
    "find the races": Puzzle.writing(
        "Return the pairs of ops that race. Each op is a `tf.VarHandleOp`, or a `tf.ReadVariableOp` or "
        "`tf.AssignVariableOp` of the variable `op.inputs[0]`, and all of them run.",
        generated.racy,
        lambda program: [race[:2] for race in races(program).races],
        lambda wanted, given: are_pairs(given) and {*map(frozenset, wanted)} == {*map(frozenset, given)},
        may_use=[aliases],
        level="hard",
        hints=[
            "For each op, collect all that lie behind it along `control_inputs`, at any distance.",
            "Then try every pair: same variable, at least one write, and neither behind the other.",
        ],
        solution="""
            def answer(program):
                behind, found = {}, []
                for op in program.ops:
                    if op.type != "tf.VarHandleOp":
                        past = set(op.control_inputs).union(*(behind[other] for other in op.control_inputs))
                        rivals = [other for other in behind if other.inputs[0] == op.inputs[0] and other not in past]
                        found += [(other, op) for other in rivals if "tf.AssignVariableOp" in (op.type, other.type)]
                        behind[op] = past
                return found
        """,
        moral="No run was needed, so this works where there are too many schedules to try.",
    ),
    "six makes two": Puzzle.scheduling(
        "Two workers each add 1 to `total`, three times over. Starting from 0, make it end at 2.",
        _three_workers,
        lambda run: run.state["total"] == 2,
        {"variables": 0},
        level="hard",
        hints=[
            "A late write can wipe out any amount of the other worker's progress.",
            "Let each worker do that to the other once. The last write must come from a read of 1.",
        ],
        solution="""
            early = ["a_read_1", "b_read_1", "b_write_1", "b_read_2", "b_write_2", "a_write_1", "b_read_3"]
            answer = [*early, "a_read_2", "a_write_2", "a_read_3", "a_write_3", "b_write_3"]
        """,
        moral="Most people guess that 3 is the least. That is why we search, and do not guess.",
    ),
}
