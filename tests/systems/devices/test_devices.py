import random

import pytest

import tfcompkit as tk
from tests.programs import random_text
from tfcompkit.systems.devices.rule import is_tpu

TPU = "/device:TPU:0"


def chain_of_loops(count):
    """Each Sink takes the Source before it, and they stand in the order that costs a sweep each."""
    g = tk.Builder()
    x, sources = g.arg("x", device=TPU), [g.op("NextIteration.Source", name=f"source{n}") for n in range(count)]
    for n in reversed(range(count)):
        g.op("NextIteration.Sink", sources[n][1], sources[n - 1][0] if n else x, name=f"sink{n}")
    return g.build(sources[-1][0])


def random_flow(rng):
    g, devices = tk.Builder(), [TPU] * 6 + ["/device:TPU:1", "/device:CPU:0"]
    sources = [g.op("NextIteration.Source") for _ in range(3)]
    values = [g.arg("x", device=TPU), g.arg("y", device=rng.choice(devices)), *(source[0] for source in sources)]
    for _ in range(16):
        given = {"device": rng.choice(devices)} if rng.random() < 0.15 else {}
        kind = rng.choice(["Identity", "Exit", "Merge", "Neg", "Sink"])
        if kind != "Sink":
            values.append(g.op(kind, *rng.choices(values, k=1 + (kind == "Merge")), **given)[0])
        elif sources:
            g.op("NextIteration.Sink", sources.pop()[1], rng.choice(values))
    for source in sources:
        g.op("NextIteration.Sink", source[1], rng.choice(values))
    return g.build(values[-1])


def by_sweeping(program):
    """The rule as it is stated: each op's device and the sweep that gave it, and the number of sweeps."""
    arguments = program.functions[0].regions[0][0].arguments
    known = {
        v.name: d
        for v, notes in zip(arguments, program.functions[0].attrs["arg_attrs"])
        if is_tpu(d := notes["tf.device"])
    }
    placed, sweep, again = {}, 0, True
    while again:
        sweep, again = sweep + 1, False
        for op in program.ops:
            data = [value.name for value in op.operands if value.type.startswith("tensor")]
            if own := op.attrs.get("device"):
                known |= {op.name: own} if is_tpu(own) else {}
            elif (
                op.name not in placed
                and op.type != "tf.Neg"
                and len(found := {known.get(name) for name in data}) == 1
                and None not in found
            ):
                halves = [op.name, op.operands[0].op.name] if op.type.endswith("Sink") else [op.name]
                placed |= dict.fromkeys(halves, (device := found.pop(), sweep))
                known |= dict.fromkeys(halves, device)
                again |= len(halves) == 2
    return placed, sweep


def test_the_kernel_finds_what_sweeping_does(either_mode):
    most = 0
    for seed in range(150):
        result = tk.devices(program := random_flow(random.Random(seed)))
        found = {row["op"]: (row["device"], row["sweep"]) for row in result.rows() if row["sweep"]}
        assert (found, result.sweeps) == by_sweeping(program), seed
        most = max(most, result.sweeps)
    assert most >= 3


def test_a_chain_of_loops_takes_a_sweep_each():
    result = tk.devices(chain_of_loops(30))
    assert (result.sweeps, result.results()) == (31, [TPU])
    assert [stage.text.partition(":")[0] for stage in result.stages()][::2] == [f"Sweep {n}" for n in range(1, 31)]


@pytest.mark.parametrize("seed", range(25))
def test_every_op_has_a_why_that_fits_and_a_second_run_adds_nothing(seed):
    result = tk.devices(program := tk.load(random_text(seed)))
    for op in program.ops:
        assert ("gets no device" in result.why(op).summary) == (not result.device(op))
    again = tk.devices(tk.load(tk.to_mlir(result.program)))
    assert not again.placed
    assert [again.results(f.name) for f in program.functions] == [result.results(f) for f in program.functions]


@pytest.mark.parametrize(
    ("device", "reason"),
    [
        (TPU, "gets TPU:0 in sweep 1: it comes from x"),
        ("/device:TPU:1", "x is on TPU:0 and y is on TPU:1"),
        ("/job:worker/replica:0/task:1/device:CPU:0", "y is on worker/1/CPU:0, and only a TPU spreads"),
        ("/TPU_0", "which TensorFlow cannot read"),
        (None, "y is an argument with no device"),
    ],
)
def test_what_blocks_a_merge(device, reason):
    g = tk.Builder()
    program = g.build(g.Merge(g.arg("x", device=TPU), g.arg("y", device="/device:GPU:0"), name="m")[0])
    assert reason in tk.devices(program.with_device("y", device)).why("m").summary


def test_the_halves_of_a_next_iteration():
    program = chain_of_loops(1)
    assert tk.devices(program.with_device("sink0", "/device:TPU:2")).results() == ["/device:TPU:2"]
    assert "differs in its device" in tk.devices(program.with_attr("sink0", device="")).why("source0").summary


def test_a_flat_function_is_left_alone():
    g = tk.Builder()
    result = tk.devices(g.build(g.Identity(g.arg("x", device=TPU), name="copy"), form="flat"))
    assert result.program is result.original
    assert "only on a program in graph form" in result.why("copy").summary
    with pytest.raises(tk.InputError, match="not a device"):
        result.program.with_device("x", 0)
