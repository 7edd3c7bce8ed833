import base64
import gzip
import json

import pytest

import tfcompkit as tk
from tests.conformance import answer
from tests.conformance.test_recorded import assert_agrees
from tests.programs import GRAPHS
from tfcompkit.cli import main

CPU = [f"/device:CPU:{n}" for n in range(4)]


def placed(name):
    return tk.load(GRAPHS / f"placed/{name}.pbtxt.gz")


def tensors(result):
    return [(transfer.tensor, transfer.bytes) for transfer in result.transfers]


def test_as_tensorflow_partitions_the_corpus():
    assert_agrees("partition", "graphdef")


def test_as_tensorflow_partitions_random_programs():
    cases = json.loads(gzip.decompress((GRAPHS / "answers/random_partitions.json.gz").read_bytes()))
    assert len(cases) > 80
    for case in cases:
        program = tk.load(base64.b64decode(case["graph"]))
        if case["answer"] is None:
            assert tk.place(program, 4, soft=case["soft"]).faults, case["seed"]
        elif case["answer"] == "hangs":
            assert "hang" in [hazard.kind for hazard in tk.partition(program, 4, soft=case["soft"]).warnings]
        else:
            result = tk.partition(program, 4, soft=case["soft"])
            assert (answer.partition(program, result), result.warnings) == (case["answer"], []), case["seed"]


@pytest.mark.parametrize(
    "name",
    ["inner_loop_elsewhere", "control_edge_across", "reference_is_sent_for_each_use", "constants_follow_their_readers"],
)
def test_the_parts_make_up_the_whole_and_are_saved(name, tmp_path):
    program = placed(name)
    result = tk.partition(program)
    assert all(op in result.program and result.origin(op) == op for op in program.ops)
    assert sum(len(part.ops) for part in result.programs.values()) == len(result.program.ops)
    assert len(tk.load(tk.to_mlir(result.program)).ops) == len(result.program.ops)
    for (device, part), file in zip(result.programs.items(), result.save(tmp_path / "parts"), strict=True):
        assert {op.attrs["device"] for op in part.ops} == {result.devices[device]}
        assert sorted(op.name for op in tk.load(file).ops) == sorted(op.name for op in part.ops)
    for transfer in result.transfers:
        assert transfer.send.attrs["tensor_name"] == transfer.recv.attrs["tensor_name"]
        assert (result.device(transfer.send), result.device(transfer.recv)) == (transfer.sender, transfer.receiver)
    assert all(result.why(op).steps for op in result.program.ops)


def test_a_second_partition_has_the_same_names():
    program = placed("loop_body_elsewhere")
    assert tk.partition(program).to_dict() == tk.partition(program).to_dict()


def test_a_recv_in_a_loop_waits_for_the_control_loop():
    result = tk.partition(placed("inner_loop_elsewhere"))
    for transfer in result.transfers:
        waits = [op.name for op in transfer.recv.control_inputs]
        assert waits == [f"{transfer.loop}/control_loop_on_{transfer.receiver.replace(':', '_')}/Merge"]
    outer = result.why("outer/while_context/control_loop_on_CPU_2/Enter")
    assert "which is inside outer/while_context" in outer.steps[0].text


def test_a_reference_is_read_after_the_readers_other_inputs():
    g = tk.Builder()
    v = g.VariableV2(name="v", types="tensor<2x!tf_type.f32ref>", device=CPU[1])
    first = g.NoOp(name="first", device=CPU[0])
    (transfer,) = tk.partition(g.build(g.Neg(v, after=first, device=CPU[0]))).transfers
    assert [op.name for op in transfer.recv.control_inputs] == ["first"]
    assert (transfer.recv.results[0].type, transfer.bytes) == ("tensor<2xf32>", 8)


def test_bytes_are_inferred_or_unknown():
    g = tk.Builder()
    a = g.Neg(g.arg("x", "tensor<3x5xf64>"), name="a", device=CPU[0])
    b = g.Neg(g.arg("y", "tensor<?xf64>"), name="b", device=CPU[0])
    result = tk.partition(g.build(g.IdentityN(a, b, after=a, device=CPU[1])))
    assert tensors(result) == [("a:0", 120), ("b:0", None), ("^a", 0)]
    assert "at least 120 bytes" in result.heading


@pytest.mark.parametrize("form", ["flat", "island"])
def test_an_implied_order_crosses_as_a_control_edge(form):
    g = tk.Builder()
    first = g.PrintV2("one", name="first", device=CPU[0])
    program = g.build(g.PrintV2("two", name="second", device=CPU[1]), form=form)
    result = tk.partition(program)
    assert tensors(result) == [("^first", 0)]
    assert first in result.programs["CPU:0"]
    assert result.placement.why("second").path == [program["second"]]


def test_a_value_that_a_region_captures_is_sent():
    g = tk.Builder()
    a = g.Neg(g.arg("x"), name="a", device=CPU[1])
    yes, no = g.region(), g.region()
    regions = [yes.returns(yes.Abs(a, name="inside")), no.returns(a)]
    result = tk.partition(g.build(g.IfRegion(g.arg("p"), regions=regions, device=CPU[2]), form="flat"))
    assert result.programs["CPU:2"]["inside"].inputs == [result.transfers[0].recv]
    assert (result.device("inside"), tensors(result)) == ("CPU:2", [("a:0", None)])


def test_each_part_has_its_own_arguments_and_results():
    program = tk.load(
        """node { name: "x" op: "Placeholder" device: "/cpu:0" attr { key: "dtype" value { type: DT_FLOAT } } }
        node { name: "y" op: "Placeholder" device: "/cpu:1" attr { key: "dtype" value { type: DT_FLOAT } } }
        node { name: "a" op: "Neg" input: ["x", "^y"] attr { key: "T" value { type: DT_FLOAT } } }""",
        fetches=["a", "y"],
    )
    here, there = (tk.to_graphdef(part).main.by_name for part in tk.partition(program).programs.values())
    assert ("y" in here, "x" in there, "a_RetVal" in here, "y_RetVal" in there) == (False, False, True, True)
    assert (there["y/done_for_CPU_0"].control_inputs, here["a"].control_inputs) == (["y"], ["y/done_on_CPU_0"])


def test_why_says_where_tensorflow_varies():
    g = tk.Builder()
    x = g.Neg(g.arg("x"), device=CPU[1])
    first = g.Switch(x, g.arg("p"), name="first", device=CPU[2])
    result = tk.partition(g.build(g.Switch(first, g.arg("q"), name="second", device=CPU[3])[0]))
    assert result.why("first").summary == "first is on CPU:1: it follows its input, Neg."
    assert "may also put it on" in result.why("second").summary


def loop(flaw, has_condition=True):
    """Counts to 3 on CPU:0. `flaw` adds to it, given the builder, the Enter, the NextIteration and the counter."""
    g = tk.Builder()
    back = g.op("NextIteration.Source", types=["tensor<*xi32>", "!tf_executor.token"], name="back")
    enter = g.Enter(g.constant(0), frame_name="loop", name="enter")
    merge = g.Merge(enter, back[0], name="merge", device=CPU[0])
    less = g.Less(merge, g.Const(value=3, after=merge))
    switch = g.Switch(merge, g.LoopCond(less) if has_condition else less)
    counter = g.Identity(switch[1])
    g.op("NextIteration.Sink", back[1], g.AddV2(counter, g.Const(value=1, after=counter)))
    flaw(g, enter, back, counter)
    g.Exit(switch[0])
    return g.build()


def enter_read_elsewhere(g, enter, back, counter):
    g.Neg(enter, device=CPU[1])


def next_iteration_read_elsewhere(g, enter, back, counter):
    g.Merge(g.Enter(g.constant(0), frame_name="loop"), back[0], device=CPU[1])


def sender_that_does_not_turn(g, enter, back, counter):
    limit = g.Enter(g.constant(5), frame_name="loop", is_constant=True)
    g.AddV2(counter, g.Neg(limit, device=CPU[1]))


@pytest.mark.parametrize("flaw", [enter_read_elsewhere, next_iteration_read_elsewhere, sender_that_does_not_turn])
def test_a_partition_that_hangs_in_tensorflow_is_warned_of(flaw):
    assert [hazard.kind for hazard in tk.partition(loop(flaw)).warnings] == ["hang"]


def remote_handle():
    g = tk.Builder()
    v = g.VarHandleOp(name="v", device=CPU[1])
    g.AssignVariableOp(g.IdentityN(v, device=CPU[0]), 1.0)
    return g.build()


def test_a_handle_that_is_used_away_from_its_resource_is_warned_of():
    assert [hazard.kind for hazard in tk.partition(remote_handle()).warnings] == ["remote resource"]


def test_loops_that_tensorflow_cannot_partition_are_refused():
    with pytest.raises(tk.InputError, match="expected a LoopCond"):
        tk.partition(loop(enter_read_elsewhere, has_condition=False))
    with pytest.raises(tk.InputError, match="different loops"):
        tk.partition(loop(lambda g, enter, back, counter: g.AddV2(counter, 1)))


def test_the_commands(tmp_path, capsys):
    def run(command, name, *options):
        return main([command, str(GRAPHS / f"placed/{name}.pbtxt.gz"), *map(str, options)]), *capsys.readouterr()

    status, out, _ = run("place", "colocation_conflict")
    assert (status, "out is colocated with a" in out) == (1, True)
    assert run("partition", "missing_device", "--devices", 4)[0] == 2
    assert run("partition", "missing_device", "--devices", "CPU:0,CPU:1", "--soft")[0] == 0
    data = json.loads(run("partition", "control_edge_across", "--json", "--split", tmp_path)[1])
    assert [row["tensor"] for row in data["transfers"]] == ["^first", "first:0"]
    assert sorted(file.name for file in tmp_path.iterdir()) == ["CPU-1.pbtxt", "CPU-2.pbtxt"]
    status, _, err = run("partition", "control_edge_across", "--split", tmp_path)
    assert (status, "--force" in err) == (2, True)
    assert "tf._Send" in run("partition", "control_edge_across", "-o", "-")[1]
