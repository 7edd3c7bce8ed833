"""Puzzles on placement, transfers, control loops and collectives."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tfcompkit.course.puzzles.judging import Judge, always_runs, refusals_are_faults
from tfcompkit.course.puzzles.puzzle import Fault, Puzzle
from tfcompkit.course.puzzles.same_work import same_work
from tfcompkit.explain.why import counted
from tfcompkit.ir.builder import Builder
from tfcompkit.ir.lowering import Node, Output
from tfcompkit.ir.program import Program
from tfcompkit.systems.distribution.partition.result import Partition, partition
from tfcompkit.systems.distribution.placement.result import place
from tfcompkit.systems.execution.search import search

CPUS = [f"/device:CPU:{number}" for number in range(2)]
SUM_OF_TWO = {"group_size": 2, "group_key": 1, "merge_op": "Add", "final_op": "Id", "subdiv_offsets": [0]}
INSTANCE_KEYS = {"loss": 1, "count": 2}
FIXED = "`image`, `preview`, `mask` and `loss` must stay where they are."
LANES = {"view": "partition", "show": []}


def _same_ops(start: Program, program: Program, fixed: Sequence[str]) -> Iterator[Fault]:
    """The same ops and data edges, of which the `fixed` ones are where they were."""
    yield from same_work(start, program, free=["_class"])
    yield from (f"add no op, but {op} is new." for op in program.ops if op.name not in start)
    was = place(start)
    now = place(program)
    yield from (fault.summary for fault in now.faults)
    for name in fixed:
        if now.device(name) != was.device(name):
            yield f"{name} must stay on {was.device(name)}."


def _only_moved(start: Program, program: Program, fixed: Sequence[str]) -> Iterator[Fault]:
    yield from _same_ops(start, program, fixed)
    yield from (f"change only devices, but {op} has a control edge now." for op in program.ops if op.control_inputs)


def _two_scores() -> Program:
    g = Builder()

    def squared_length(row: Node | Output, name: str) -> Node:
        return g.MatMul(row, row, transpose_b=True, name=name)

    features = g.Tanh(g.arg("image", "tensor<1x64xf32>", device=CPUS[0]), name="features")
    preview = g.Relu(features, name="preview", device=CPUS[0])
    norm = g.Sqrt(squared_length(features, "energy"), name="norm")
    ripple = squared_length(g.Sin(features, name="wave"), "ripple")
    area = squared_length(g.arg("mask", "tensor<1x64xf32>", device=CPUS[1]), "area")
    scores = g.Mul(norm, area, name="first"), g.RealDiv(ripple, area, name="second")
    return g.build(preview, g.AddV2(*scores, name="loss", device=CPUS[1]))


def _cheapest(cost: Callable[[Partition], int], unit: str, least: int) -> Judge:
    """The tests find `least` again, by trying every placement."""

    @refusals_are_faults
    def faults(program: Program) -> Iterator[Fault]:
        yield from _only_moved(_two_scores(), program, ["image", "preview", "mask", "loss"])
        split = partition(program)
        if cost(split) > least:
            yield f"this placement takes {counted(cost(split), unit)}, and there is one with fewer.", split

    return faults


def _far_step() -> Program:
    g = Builder()
    again = g.op("NextIteration.Source", name="again")
    merge = g.Merge(g.Enter(g.constant(1.0, name="one"), frame_name="loop", name="enter"), again[0], name="x")
    go = g.LoopCond(g.IsFinite(merge[0], name="finite"), name="go")
    switch = g.Switch(merge[0], go, name="switch")
    g.op("NextIteration.Sink", again[1], g.Exp(switch[1], name="grow", device=CPUS[1]))
    return g.build(g.Neg(g.Exit(switch[0], name="exit"), name="report", device=CPUS[0]))


@refusals_are_faults
def _far_step_faults(program: Program) -> Iterator[Fault]:
    yield from _only_moved(_far_step(), program, ["grow", "report"])
    split = partition(program)
    for transfer in split.transfers:
        if transfer.loop is not None:
            yield f"{transfer.tensor} crosses to {transfer.receiver} in each trip.", split


def _hand_over(g: Builder, value: Node | Output, name: str, sender: int, dtype: str, after: Sequence[Node]) -> Node:
    """A Send from one of two CPUs, and its Recv on the other."""
    key: dict[str, Any] = {"tensor_name": name, "send_device": CPUS[sender], "recv_device": CPUS[1 - sender]}
    g.op("_Send", value, name=f"send_{name}", device=CPUS[sender], **key)
    return g.op("_Recv", name=f"recv_{name}", types=f"tensor<{dtype}>", device=CPUS[1 - sender], after=after, **key)


def _second_trip() -> Program:
    """`_far_step`, partitioned by hand. Both Recvs of CPU:1 are started by the wrong op."""
    g = Builder()
    there: dict[str, Any] = {"device": CPUS[1]}
    again = g.op("NextIteration.Source", name="again")
    merge = g.Merge(g.Enter(g.constant(1.0, name="one"), frame_name="loop", name="enter"), again[0], name="x")
    go = g.LoopCond(g.IsFinite(merge[0], name="finite"), name="go")
    switch = g.Switch(merge[0], go, name="switch")
    turn = g.op("NextIteration.Source", name="turn", **there)
    door = g.Enter(g.Const(value=0.0, name="start", **there), frame_name="loop", name="door", **there)
    tick = g.Merge(door, turn[0], name="tick", **there)
    gate = g.Switch(tick[0], _hand_over(g, go, "go", 0, "i1", [door]), name="gate", **there)
    g.op("NextIteration.Sink", turn[1], gate[1], **there)
    grow = g.Exp(_hand_over(g, switch[1], "x", 0, "f32", [door]), name="grow", **there)
    g.op("NextIteration.Sink", again[1], _hand_over(g, grow, "y", 1, "f32", [merge]))
    return g.build(g.Exit(switch[0], name="exit"))


def _opposite_orders() -> Program:
    g = Builder()
    sums = []
    for number, order in enumerate((["loss", "count"], ["count", "loss"])):
        mine = g.Const(value=[number + 1.0], name=f"mine_{number}", device=CPUS[number])
        earlier: list[Node] = []
        for name in order:
            own = {"name": f"{name}_{number}", "device": CPUS[number], "instance_key": INSTANCE_KEYS[name]}
            earlier = [g.CollectiveReduce(mine, after=earlier, **SUM_OF_TWO, **own)]
            sums += earlier
    return g.build(*sums)


def _only_reordered(start: Program, program: Program) -> Iterator[Fault]:
    """The same ops on the same devices, and every schedule of their partition runs to its end."""
    yield from _same_ops(start, program, [op.name for op in start.ops])
    yield from always_runs(search(partition(program), max_steps=2_000))


@refusals_are_faults
def _second_trip_faults(program: Program) -> Iterator[Fault]:
    yield from _only_reordered(_second_trip(), program)
    if partition(program).transfers:
        yield "an edge of yours leads from one device to the other, and no device can see another's ops."


@refusals_are_faults
def _opposite_orders_faults(program: Program) -> Iterator[Fault]:
    yield from _only_reordered(_opposite_orders(), program)
    for number in (0, 1):
        pair = [program[f"{name}_{number}"] for name in ("loss", "count")]
        if not any(other in op.control_inputs for op in pair for other in pair):
            yield f"{pair[0]} and {pair[1]} must go one at a time: keep a control edge between them."


PUZZLES = {
    "fewest transfers": Puzzle(
        f"Place the ops so that as few tensors as possible cross. {FIXED}",
        _two_scores,
        _cheapest(lambda split: len(split.transfers), "transfer", 1),
        level="easy",
        hints=["A tensor crosses once to a device, however many ops read it there.", "One transfer is enough."],
        solution="""
            answer = program
            for name in ["energy", "norm", "wave", "ripple", "area", "first", "second"]:
                answer = answer.with_device(name, "/device:CPU:1")
        """,
        moral="You cut several edges, but only one tensor. A transfer serves all the readers on its device.",
        workbench=LANES,
    ),
    "fewest bytes": Puzzle(
        f"Place the same ops so that as few bytes as possible cross. {FIXED}",
        _two_scores,
        _cheapest(lambda split: sum(transfer.bytes or 0 for transfer in split.transfers), "byte", 8),
        hints=["Each MatMul here makes one number out of 64.", "Two transfers can be cheaper than one."],
        solution="""
            answer = program
            for name in ["area", "first", "second"]:
                answer = answer.with_device(name, "/device:CPU:1")
        """,
        moral="Reduce first, and then send. The fewest transfers and the fewest bytes are different goals.",
        workbench=LANES,
    ),
    "quiet loop": Puzzle(
        "Move ops so that nothing crosses while the loop turns. `grow` and `report` must stay where they are.",
        _far_step,
        _far_step_faults,
        level="easy",
        hints=["Bring the loop to `grow`. Start with the Merge, `x`, and see what follows it."],
        solution="""
            answer = program
            for name in ["x", "finite", "go", "switch"]:
                answer = answer.with_device(name, "/device:CPU:1")
        """,
        moral="No Recv is left in the loop, so no device needs a control loop.",
        workbench=LANES,
    ),
    "second trip": Puzzle(
        "This loop was partitioned by hand, and hangs. Mend it by changing only control edges on CPU:1.",
        _second_trip,
        _second_trip_faults,
        hints=[
            "Run the devices, and go to the end. Which Recvs ran in the first trip only, and what started them?",
            "`door` gives its value to the first trip alone. Which op of the control loop runs in every trip?",
        ],
        solution="""
            answer = program
            for recv in ["recv_go", "recv_x"]:
                answer = answer.without_control_edge("door", recv).with_control_edge("tick", recv)
        """,
        moral="A Recv runs as often as what starts it. The control loop's Merge runs once in every trip.",
        workbench=LANES,
    ),
    "same order": Puzzle(
        "Both devices sum `loss` and `count`, one after the other, and they hang. Change control edges so that they "
        "cannot, while each device still makes its calls one at a time.",
        _opposite_orders,
        _opposite_orders_faults,
        level="easy",
        hints=["Run the devices, and go to the end, to see in which sum each device waits."],
        solution='answer = program.without_control_edge("count_1", "loss_1").with_control_edge("loss_1", "count_1")',
        moral="Either order will do, so long as every device keeps the same one.",
        workbench=LANES,
    ),
}
