"""Puzzles on device propagation."""

from collections.abc import Iterator

from tfcompkit.course.puzzles import generated
from tfcompkit.course.puzzles.judging import refusals_are_faults
from tfcompkit.course.puzzles.puzzle import Fault, Puzzle
from tfcompkit.course.puzzles.same_work import same_work
from tfcompkit.explain.why import listed
from tfcompkit.ir.builder import Builder
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.devices.result import devices

TPU = "/device:TPU:1"


def _one_nudge() -> Program:
    g = Builder()
    starts = g.arg("a", device=TPU), g.arg("b", device=TPU)
    backs = [g.op("NextIteration.Source", name=f"next_{name}") for name in "ab"]
    merges = [
        g.Merge(g.Enter(start, frame_name="loop", name=f"enter_{name}"), back[0], name=f"merge_{name}")
        for name, start, back in zip("ab", starts, backs)
    ]
    go = g.LoopCond(g.Less(merges[0][0], merges[1][0], name="less"), name="go")
    a, b = (g.Switch(merge[0], go, name=f"switch_{name}") for name, merge in zip("ab", merges))
    g.op("NextIteration.Sink", backs[0][1], g.Identity(b[1], name="old_b"), name="sink_a")
    g.op("NextIteration.Sink", backs[1][1], g.Sub(b[1], a[1], name="new_b"), name="sink_b")
    return g.build(g.Exit(a[0], name="exit_a"), g.Exit(b[0], name="exit_b"))


def _only_placed(start: Program, program: Program) -> Iterator[Fault]:
    """Among Switches and Merges, even a control edge can change a result."""
    yield from same_work(start, program)
    for op in program.ops:
        if op.control_inputs:
            yield f"change only devices, but {op} has a control edge now."


@refusals_are_faults
def _one_nudge_faults(program: Program) -> Iterator[Fault]:
    yield from _only_placed(_one_nudge(), program)
    if len(given := [op for op in program.ops if op.attrs.get("device")]) > 1:
        yield f"only one op may be given a device, but {listed(given)} have one."
    result = devices(program)
    for name in ("merge_b", "merge_a", "exit_a", "exit_b"):
        if result.device(name) != TPU:
            yield result.why(name)


def _quarrel() -> Program:
    g = Builder()
    near, far, host = (
        g.arg(name, device=place)
        for name, place in (("near", TPU), ("far", "/device:TPU:0"), ("host", "/device:CPU:0"))
    )
    first = g.Merge(g.Identity(near, name="near_copy"), g.Identity(far, name="far_copy"), name="first")
    second = g.Merge(first[0], g.Neg(g.Identity(host, name="host_copy"), name="negated"), name="second")
    return g.build(g.Identity(second[0], name="out"))


@refusals_are_faults
def _quarrel_faults(program: Program) -> Iterator[Fault]:
    yield from _only_placed(start := _quarrel(), program)
    result = devices(program)
    if any(result.device(name) != devices(start).device(name) for name in ("near", "far", "host")):
        yield "the arguments must stay where they are."
    if len(given := [op for op in program.ops if op.attrs.get("device")]) > 2:
        yield f"only two ops may be given a device, but {listed(given)} have one."
    for name in ("first", "second", "out"):
        if program[name] in given:
            yield f"{name} must get its device from the pass."
        elif result.device(name) != TPU:
            yield result.why(name)


def _all_devices(program: Program) -> dict[Op, str]:
    result = devices(program)
    return {op: result.device(op) for op in program.ops}


PUZZLES = {
    "peace at the merge": Puzzle(
        "Give devices to two ops, so that the pass puts `first`, `second` and `out` on TPU:1.",
        _quarrel,
        _quarrel_faults,
        level="easy",
        hints=[
            "Click `first` to see what stops it. An op's own device wins over its operand's.",
            "`negated` hands no device on, but it can have one.",
        ],
        solution='answer = program.with_device("far_copy", "/device:TPU:1").with_device("negated", "/device:TPU:1")',
        moral="Each op that you placed is a copy between devices that you chose, and the pass will not choose for you.",
        workbench={"show": ["devices"]},
    ),
    "one nudge": Puzzle(
        "Give one op a device, so that both Merges and both Exits end on TPU:1.",
        _one_nudge,
        _one_nudge_faults,
        hints=["Click `merge_a`, and follow its why round the loop to the op that hands nothing on."],
        solution='answer = program.with_device("new_b", "/device:TPU:1")',
        moral="A loop's Merge waits for what comes round, so the device must start at an op on that cycle.",
        workbench={"show": ["devices"]},
    ),
    "spread": Puzzle.writing(
        'Return a dict with the device of each op after the pass, or "" for none. An op\'s own is '
        '`op.attrs.get("device")`. Only `tf.Identity` and `tf_executor.Merge` forward here, and there is no loop.',
        generated.placed,
        _all_devices,
        hints=["Take the set of the inputs' devices. It must have one member, and that must be a TPU."],
        solution="""
            def answer(program):
                device = {}
                for op in program.ops:
                    first, *others = {device[other] for other in op.inputs} or [""]
                    takes = op.type in ("tf.Identity", "tf_executor.Merge") and "TPU" in first and not others
                    device[op] = op.attrs.get("device") or (first if takes else "")
                return device
        """,
        moral="With no loop, one sweep is enough.",
    ),
}
