"""Puzzles on the bridge, and on the branches that its trip rewrites."""

from collections.abc import Iterator
from itertools import product
from random import Random
from typing import Any

from tfcompkit.course.puzzles import generated
from tfcompkit.course.puzzles.judging import always_runs, refusals_are_faults
from tfcompkit.course.puzzles.puzzle import Fault, Puzzle
from tfcompkit.ir.builder import Builder
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.bridge.decision import bridge
from tfcompkit.systems.bridge.trip import round_trip
from tfcompkit.systems.execution.run import run
from tfcompkit.systems.execution.search import search
from tfcompkit.systems.execution.values import digest, shown


def _counted_twice() -> Program:
    g = Builder()
    x, warm, training = g.arg("x"), g.arg("warm", "bool"), g.arg("training", "bool")
    by_warmth = g.Switch(x, warm, name="by_warmth")
    rate = g.Merge(by_warmth[0], g.Neg(by_warmth[1], name="negated"), name="rate")
    handle, plain, scaled = (
        g.Switch(value, training, name=f"switch_{name}")
        for name, value in {"steps": g.variable("steps"), "x": x, "rate": rate[0]}.items()
    )
    count = g.AssignAddVariableOp(handle[1], 1.0, name="count")
    first = g.Merge(plain[0], g.Identity(plain[1], after=count, name="loss"), name="first")
    second = g.Merge(scaled[0], g.Identity(scaled[1], after=count, name="scaled"), name="second")
    return g.build(first[0], second[0])


@refusals_are_faults
def _counted_twice_faults(program: Program) -> Iterator[Fault]:
    for name in ("loss", "scaled"):
        node = Op(program, program.structure.node(program[name].index))
        if "^count" not in (value.name for value in node.operands):
            yield f"{name} must still wait for count."
    after = round_trip(program, as_tensorflow=True).program
    for version, when in ((after, "after the trip"), (program, "before the trip")):
        for x, warm, training in product((2.0, -7.0), (False, True), (False, True)):
            inputs = {"x": x, "warm": warm, "training": training}
            first = 5 * (x < 0)
            old = run(_counted_twice(), inputs, variables=first)
            yield from always_runs(found := search(version, inputs, variables=first))
            for new in found.outcomes:
                case = f"{when}, with warm={warm} and training={training}"
                steps, wanted = (shown(made.state.get("steps", first)) for made in (new, old))
                if steps != wanted:
                    yield f"{case}, steps ends at {steps}, not {wanted}."
                if digest(new.results) != digest(old.results):
                    yield f"{case}, the results are {shown(new.results)}, not {shown(old.results)}."


def _situation(chance: Random, _: int) -> tuple[list[str] | None, bool, bool]:
    return chance.choice([None, ["CPU"], ["CPU", "GPU"], ["CPU", "TPU"]]), chance.random() < 0.6, chance.random() < 0.3


def _takes_trip(devices: list[str] | None, enable: bool, optimize: bool) -> bool:
    config: dict[str, Any] = {"enable_mlir_bridge": enable, "enable_mlir_graph_optimization": optimize}
    return bridge('node { name: "idle" op: "NoOp" }', devices, landmark="after", **config).takes_trip


def _dead(program: Program, flag: bool) -> list[Op]:
    ops = [op for op in program.ops if op.type != "tf_executor.Switch"]
    results = run(program, {"x": 1.0, "flag": flag}, fetches=[op.name for op in ops]).results
    return [op for op, value in zip(ops, results) if repr(value) == "dead"]


PUZZLES = {
    "the gate": Puzzle.writing(
        "Write `takes_trip(devices, enable, optimize)` for a function's graph just after January 2021. `devices` is a "
        'list such as `["CPU", "TPU"]`, or None if the gate is shown no devices. '
        "The flags are Bridge on and Optimize in the workbench.",
        _situation,
        _takes_trip,
        level="easy",
        hints=[
            "Any one gate is enough.",
            "Try No set in the workbench. A gate that cannot see the devices has to assume the worst.",
        ],
        solution="""
            def answer(devices, enable, optimize):
                return optimize or (enable and (devices is None or "TPU" in devices))
        """,
        moral="The whole change comes down to that one test, made before the import and not after it.",
    ),
    "counted twice": Puzzle(
        "Let a round trip change neither the results nor the count, while `loss` and `scaled` still wait for `count`.",
        _counted_twice,
        _counted_twice_faults,
        level="hard",
        hints=[
            "`second` has `rate` among its ancestors, and `first` has not.",
            "Add a control edge from `rate` to an op that `first` needs.",
        ],
        solution='answer = program.with_control_edge("rate", "loss")',
        moral="Merges with the same ancestors share one If, and so one copy of the update.",
        workbench={"show": []},
    ),
    "dead or alive": Puzzle.writing(
        "Write `dead(program, flag)`: the ops, Switches aside, that are dead in a run. Every Switch tests `flag`. "
        "For an op that follows one, `op.operands[0].position` is 0 on the false side and 1 on the true.",
        generated.branches,
        _dead,
        level="hard",
        hints=[
            "A `tf_executor.Merge` is dead if all its inputs are. Any other op is dead if one is.",
            "A `tf_executor.Switch` can be dead itself, and then both its sides are.",
        ],
        solution="""
            def answer(program, flag):
                dead, switches = set(), program.find("tf_executor.Switch")
                for op in program.ops:
                    spreads = all if op.type == "tf_executor.Merge" else any
                    off_side = op.type == "tf.Identity" and op.operands[0].position != flag
                    if off_side or spreads(other in dead for other in op.inputs):
                        dead.add(op)
                return dead - set(switches)
        """,
        moral="Functionalization has to work this out for every value of the flags at once, without running anything.",
    ),
}
