"""TensorFlow's collectives, against what `tests/reference/make_collectives.py` recorded."""

import gzip
import json

import pytest

import tfcompkit as tk
from tests.programs import GRAPHS

CASES = json.loads(gzip.decompress((GRAPHS.parent / "collectives.json.gz").read_bytes()))


def case(name):
    return tk.load(CASES[name]["graph"], fetches=CASES[name]["fetches"])


@pytest.mark.parametrize("name", CASES)
def test_every_schedule_ends_as_in_tensorflow(name):
    program = case(name)
    found = tk.search(program)
    assert found.complete
    for run in (tk.run(program), tk.run(program, seed=1), *found.outcomes):
        assert run.verdict == CASES[name]["verdict"]
        if run.verdict == "runs":
            assert [result.tolist() for result in run.results] == CASES[name]["results"]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("missing member", "for 1 more device to join instance 1 of group 1, but there is none in the program"),
        ("other instance", "has joined instance 2 of group 1 instead"),
        ("one device twice", "is on the same device as this op"),
        ("in a loop each", "is in the frame 'while_1/while_context', and this op in the frame 'while/while_context'"),
        ("other shape", "CollectiveReduceV2_1 has the shape [3], and CollectiveReduceV2 the shape [2]"),
        ("broadcast from nobody", "is sent by no device"),
    ],
)
def test_what_goes_wrong_is_explained(name, words):
    assert words in repr(tk.run(case(name)))


@pytest.mark.parametrize("name", ["opposite orders", "ring of three", "broadcast before its receiver may start"])
def test_a_remedy_cures_every_schedule(name):
    remedy = tk.run(case(name)).remedy
    assert remedy.text.startswith("let" if "broadcast" in name else "start")
    assert tk.search(remedy.program).deadlock_free


def status(program):
    return next(row["status"] for row in tk.report(program).rows() if row["analysis"] == "run")


def test_opposite_orders_hang_and_the_same_order_sums():
    stuck = tk.load(GRAPHS / "reported/collectives_in_opposite_order.pbtxt")
    summary = tk.run(stuck, [1]).why().summary
    assert summary.startswith("Deadlock: sum3_on0 waits for sum4_on1, which waits for sum3_on0.")
    assert tk.search(stuck, [1]).deadlocks
    assert status(stuck) == "fault"
    fetches = [f"Identity_{n}" for n in range(4, 8)]
    fixed = tk.load(GRAPHS.parent / "collectives_in_one_order.pbtxt.gz", fetches=fetches)
    assert tk.run(fixed, [1]).results == [2] * 4
    assert status(fixed) == "fine"


def worker(*keys):
    g = tk.Builder()
    total = g.ReadVariableOp(g.VarHandleOp(shared_name="w", types="tensor<!tf_type.resource<tensor<f32>>>"))
    for key in keys:
        total = g.CollectiveReduceV2(total, 2, 1, key, merge_op="Add", final_op="Id")
    return g.build(total)


def test_workers_run_together_with_variables_of_their_own():
    assert status(worker(1, 2)) == "warning"
    assert tk.run([worker(1, 2), worker(1, 2)], variables={"task0/w": 1, "task1/w": 10}).results == [22, 22]
    assert tk.run([worker(1, 2), worker(2, 1)], variables=1).verdict == "deadlocks"


def write_then_read(keys):
    """One device writes and then reduces. The other reduces and then reads."""
    g = tk.Builder()
    v = g.variable("v")
    write = g.AssignVariableOp(v, 5.0, name="write")
    ends = []
    for n, key in enumerate(keys):
        key = g.arg(key, "int32") if isinstance(key, str) else key
        options = {"name": f"sum{n}", "device": f"/device:CPU:{n}", "after": [write][n:]}
        ends.append(g.CollectiveReduceV2(1.0, 2, 1, key, merge_op="Add", final_op="Id", **options))
    return g.build(g.ReadVariableOp(v, name="read", after=ends[1]), ends[0])


@pytest.mark.parametrize("keys", [(7, 7), ("a", "b")])
def test_partners_order_what_is_before_one_and_after_the_other(keys):
    program = write_then_read(keys)
    assert not tk.races(program).races
    for result in (tk.races(program), tk.effects(program)):
        summary = result.why("write", "read").summary
        assert summary.endswith("read waits for write, though no edge joins them, because sum0 meets sum1.")
    assert tk.effects(program).ordered("read", "write")
    found = tk.search(program, variables=1)
    assert [run.results for run in found.outcomes] == [[5, 2]]
    assert found.deadlock_free == (keys == (7, 7))


def test_collectives_that_do_not_meet_order_nothing():
    assert len(tk.races(write_then_read((7, 8))).races) == 1


def test_report_calls_it_a_fault_only_if_a_collective_fails():
    assert status(case("other shape")) == "fault"
    g = tk.Builder()
    no_cpu_kernel = g.Cast(g.Round(g.arg("x", "int8")), types="float32")
    assert status(g.build(g.CollectiveReduceV2(no_cpu_kernel, 1, 1, 1, merge_op="Add", final_op="Id"))) == "warning"
