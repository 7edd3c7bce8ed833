"""TensorFlow's executor."""

import numpy as np
import pytest

import tfcompkit as tk
from tests.programs import function, stale_read


def node(name, op, *inputs):
    types = "".join(f'attr {{ key: "{key}" value {{ type: DT_FLOAT }} }}' for key in ("T", "dtype"))
    return f'node {{ name: "{name}" op: "{op}" input: {list(inputs)} {types} }}\n'


def transfer(g, op, tensor, *operands, **more):
    ends = {"send_device": "a", "recv_device": "b", "send_device_incarnation": 1, "tensor_name": tensor}
    return g.op(op, *operands, **ends, **more, **({} if operands else {"types": "float32"}))


@pytest.mark.parametrize("x", [[1.0, 2.0], [-1.0, -5.0]])
def test_functions_and_regions_give_the_same(x):
    runs = []
    for form in ("graph", "regions"):
        program = tk.example(f"loop_and_branch.{form}")
        runs.append(tk.run(program, {"x": x[0]}, variables=2.0, compute="control"))
    assert runs[0].verdict == "runs"
    assert np.array(runs[0].results).tolist() == np.array(runs[1].results).tolist()


def test_a_recv_gets_what_was_sent_or_that_it_was_dead():
    g = tk.Builder()
    switch = g.Switch(g.arg("x"), g.arg("go", "bool"))
    received = transfer(g, "_Recv", "t", device="b")
    program = g.build(received, transfer(g, "_Send", "t", switch[1], device="a"))
    assert tk.run(program, [3, True]).results == [3]
    assert repr(tk.run(program, [3, False]).results) == "[dead]"
    assert tk.run(program, [3, True]).devices == ["a", "b", "default device"]


def test_recvs_that_wait_for_each_other_deadlock():
    g = tk.Builder()
    first, second = (transfer(g, "_Recv", name, name=f"get_{name}") for name in "ab")
    run = tk.run(g.build(transfer(g, "_Send", "b", first), transfer(g, "_Send", "a", second)))
    assert run.why().summary == "Deadlock: get_a waits for get_b, which waits for get_a."
    assert "none in the program" in repr(tk.run(tk.example("send_and_receive.flat"), compute="control"))


@pytest.mark.parametrize(("ordinals", "outcomes"), [((0, 0), 2), ((0, 1), 1)])
def test_embedding_ops_share_a_queue_per_ordinal(ordinals, outcomes):
    def program(form):
        g = tk.Builder()
        batches = [g.EnqueueTPUEmbeddingBatch(name, "train", device_ordinal=n) for name, n in zip("ab", ordinals)]
        return g.build(*batches * (form == "graph"), form=form)

    assert len(tk.search(program("graph")).outcomes) == outcomes
    assert len(tk.search(program("flat")).outcomes) == 1
    assert len(tk.search(program("flat").with_landmark("effects", "before")).outcomes) == outcomes


def test_a_lookup_takes_the_oldest_batch():
    run = tk.run(tk.example("tpu_embedding.flat"), [[4, 5], np.ones((2, 4))])
    assert [len(run.state[f"embedding queue {n}"]) for n in (0, 1)] == [1, 2]
    assert run.state["gradients queue 0"][0].tolist() == [4, 5]
    assert run.results[0].tolist() == np.ones((2, 4)).tolist()


def test_an_op_with_no_semantics_can_be_given_one():
    g = tk.Builder()
    program = g.build(g.Digamma(g.arg("x")))
    with pytest.raises(tk.InputError, match=r"ops=\{'Digamma': function\}"):
        tk.run(program, [1])
    assert tk.run(program, [1], ops={"Digamma": lambda x: x + 1}).results == [2]


def test_a_variable_that_an_unknown_op_wrote_is_not_known():
    g = tk.Builder()
    v = g.variable("v")
    g.ResourceScatterAdd(v, [0], [1.0])
    program = g.build(g.ReadVariableOp(v), form="flat")
    assert repr(tk.run(program, variables=1, compute="control").results) == "[?]"


def test_an_op_that_fails_is_an_outcome():
    assert [run.verdict for run in tk.search(stale_read()).outcomes] == ["fails", "runs"]
    assert "has no value yet" in repr(tk.run(stale_read(), schedule=["seen", "update"]))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("dense<[1.5, 0x7F800000]> : tensor<2xf32>", [1.5, np.inf]),
        ('dense<"0x0000803F00000040"> : tensor<2xf32>', [1, 2]),
        ("dense<-3> : tensor<2xi8>", [-3, -3]),
        ("dense<[[true], [false]]> : tensor<2x1xi1>", [[1], [0]]),
        ("dense<0x3FC0> : tensor<bf16>", 1.5),
        ("dense<> : tensor<0xi32>", []),
    ],
)
def test_constants(text, expected):
    program = function(f'%c = "tf.Const"() {{value = {text}}} : () -> {text.rpartition(" : ")[2]}')
    assert tk.run(program, fetches=["Const"]).results[0].astype(float).tolist() == expected


def test_reference_variables_race_and_run():
    text = (
        node("x", "Placeholder") + node("v", "VariableV2") + node("set", "Assign", "v", "x") + node("use", "Neg", "v")
    )
    program = tk.load(text)
    assert [(race.first.name, race.second.name, race.variable) for race in tk.races(program).races] == [
        ("set", "use", "v")
    ]
    assert sorted(run.results for run in tk.search(program, [5], variables=1, fetches=["use", "^set"]).outcomes) == [
        [-5],
        [-1],
    ]
    assert not tk.races(program, ["use"]).races


def test_a_long_chain_of_calls_overflows_nothing():
    g, below = tk.Builder(), None
    for n in range(1200):
        f = g.function(f"f{n}")
        below = f.returns(f.call(below, f.arg("h", "resource")) if below else f.ReadVariableOp(f.arg("h", "resource")))
    program = g.build(g.call(below, g.variable("v")))
    assert tk.search(program, variables=4).outcomes[0].results == [4]


def test_operands_of_two_dtypes_fail():
    text = """func.func @f(%n: tensor<i32>, %x: tensor<f32>) -> tensor<i32> {
      %0 = "tf.Mul"(%n, %x) : (tensor<i32>, tensor<f32>) -> tensor<i32>
      return %0 : tensor<i32>
    }"""
    assert "float32 and int32: expected one dtype" in repr(tk.run(tk.load(text), [3, 0.5]))


def test_a_list_of_inputs_may_leave_out_those_that_are_not_used():
    g = tk.Builder()
    g.arg("saver_filename", "string")
    assert tk.run(g.build(g.Neg(g.arg("x"))), [2.0]).results == [-2]
