import pytest

import tfcompkit as tk
from tests.programs import GRAPHS

CPU = [f"/device:CPU:{n}" for n in range(4)]


def placed(name):
    return tk.load(GRAPHS / f"placed/{name}.pbtxt.gz")


def steps(why):
    return [step.text for step in why.steps]


def colocated(first, second):
    g = tk.Builder()
    a = g.Neg(g.arg("x"), name="a", device=first)
    return g.build(g.Abs(a, name="b", device=second, colocate_with=a))


def test_a_resource_overrules_its_reader():
    why = tk.place(placed("variable_overrules_the_request")).why("read")
    assert why.summary == "read is on CPU:1: it must be with v."
    assert steps(why)[-1] == "read asked for /device:CPU:2, and is overruled"


@pytest.mark.parametrize(
    ("name", "op", "summary"),
    [
        ("shape_stays_with_its_tensor", "size", "CPU:2: it needs only the shape of big, and stays beside it"),
        ("shape_stays_with_its_tensor", "shape_n", "CPU:0: it takes the first of CPU:0, CPU:1, CPU:2 and CPU:3"),
        ("constants_follow_their_readers", "alone", "CPU:1: it has no input, and follows its reader a"),
        ("colocation_chain", "beside", "CPU:3: it must be with asks"),
        ("colocation_chain", "asks", "CPU:3: it asks for that"),
    ],
)
def test_why_names_the_constraint(name, op, summary):
    assert tk.place(placed(name), 4).why(op).summary == f"{op} is on {summary}."


def test_a_conflict_has_the_chain_on_both_sides_and_can_be_shown():
    g = tk.Builder()
    u, v = g.VarHandleOp(name="u", device=CPU[1]), g.VarHandleOp(name="v", device=CPU[2])
    program = g.build(g.ResourceApplyAdagrad(g.Identity(u, name="p"), g.Identity(v, name="q"), 0.1, 1.0, name="both"))
    result = tk.place(program)
    (fault,) = result.faults
    assert [op.name for op in fault.path] == ["v", "q", "both", "p", "u"]
    assert (steps(fault)[0], steps(fault)[-1]) == (f"v asks for {CPU[2]}", f"u asks for {CPU[1]}")
    assert result.why("p").summary == fault.summary
    assert "conflict" in tk.draw(program, show="place").svg
    assert tk.explore(program, show="place") is not None
    assert tk.place(program, soft=True).faults
    with pytest.raises(tk.InputError, match="must share a device; q takes a resource from v"):
        tk.partition(program)


def test_partial_names_are_merged():
    devices = [f"/job:{job}/task:{task}/device:CPU:{n}" for job in ("ps", "worker") for task in (0, 1) for n in (0, 1)]
    result = tk.place(colocated("/job:worker", "/task:1/cpu:1"), devices)
    assert (result.device("a"), result.device("x")) == ("worker/1/CPU:1", "worker/1/CPU:1")
    assert result.program["b"].attrs["device"] == "/job:worker/replica:0/task:1/device:CPU:1"
    assert [op.name for op in result.group("b")] == ["b", "a"]
    assert tk.place(colocated("/job:ps", "/job:worker"), devices).faults


def test_the_devices_are_by_default_those_that_are_asked_for():
    assert list(tk.place(colocated("", CPU[2])).devices) == ["CPU:0", "CPU:2"]
    assert list(tk.place(colocated("/job:ps/task:1", "/device:GPU:0")).devices) == ["ps/1/CPU:0", "ps/1/GPU:0"]


def test_a_gpu_is_preferred_and_a_tpu_must_be_asked_for():
    on_gpu = tk.place(colocated("", ""), ["CPU:0", "GPU:0", "TPU:0"])
    assert (on_gpu.device("a"), [hazard.kind for hazard in on_gpu.warnings]) == ("GPU:0", ["kernel"])
    assert tk.place(colocated("", ""), ["TPU:0", "CPU:0"]).device("a") == "CPU:0"


def test_the_picture_of_a_why_has_the_devices_that_were_given():
    assert "GPU:0" in tk.draw(tk.place(colocated("", ""), ["CPU:0", "GPU:0"]).why("a")).svg


def test_soft_placement():
    program = colocated("/device:GPU:0", "")
    strict = tk.place(program, 2)
    assert (strict.device("b"), "no such device" in strict.faults[0].summary) == ("", True)
    soft = tk.place(program, 2, soft=True)
    assert (soft.device("b"), soft.faults, "soft placement" in soft.why("b").summary) == ("CPU:0", [], True)


def test_colocation_as_an_edit():
    program = colocated(CPU[1], "")
    assert tk.place(program.with_colocation("b")).device("b") == "CPU:0"
    assert tk.place(program.with_device("x", CPU[2]).with_colocation("b", "x")).device("b") == "CPU:2"
    g = tk.Builder()
    with pytest.raises(tk.InputError, match="name="):
        g.Abs(1.0, colocate_with=g.Neg(1.0))


def test_ops_that_only_share_a_name_are_not_colocated():
    g = tk.Builder()
    assert tk.place(g.build(g.Neg(g.Neg(g.arg("x"), name="n", device=CPU[1]), name="n", device=CPU[2]))).faults == []


def test_a_request_in_a_called_function_is_met():
    g = tk.Builder()
    f = g.function("f")
    f.returns(f.Neg(f.arg("y"), name="inner", device=CPU[1]))
    result = tk.place(g.build(g.call(f, g.arg("x"), name="call")))
    assert (result.device("call/inner"), result.warnings) == ("CPU:1", [])


def test_an_unreadable_request_is_a_fault():
    assert "cannot read" in tk.place(colocated("CPU_1", "")).faults[0].summary


@pytest.mark.parametrize("devices", [0, 10**9, [], ["what?"], ["/job:ps"], [3], 1.5, True])
def test_bad_devices_are_refused(devices):
    with pytest.raises(tk.InputError, match="expected"):
        tk.place(colocated("", ""), devices)


@pytest.mark.parametrize("devices", [None, 2])
def test_why_names_the_argument_that_holds_an_op_on_the_default_device(devices):
    handle = "tensor<*x!tf_type.resource>"
    program = tk.load(f"""func.func @main(%v: {handle} {{tf._user_specified_name = "v"}}) {{
        %0 = "tf.ReadVariableOp"(%v) : ({handle}) -> tensor<f32> loc("read")
        "tf.AssignVariableOp"(%v, %0) : ({handle}, tensor<f32>) -> () loc("write")
        return
    }}""")
    cause = "is an argument of a tf.function, and so is taken to be on the default device"
    why = tk.place(program, devices).why("write")
    assert why.summary == f"write is on CPU:0: it must be with v, which {cause}."
    assert steps(why) == [f"v {cause}", "write takes a resource from v, so the two share a device"]


def test_why_says_when_there_is_only_one_device():
    assert tk.place(colocated("", "")).why("a").summary == "a is on CPU:0: it takes the only device there is."
