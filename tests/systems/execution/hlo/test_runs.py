import numpy as np
import pytest

import tfcompkit as tk
from tests.programs import MODULES, entry, exchange, pipeline, ring_of, swap, threaded_ring


def test_a_deadlock_names_who_waits_for_whom():
    run = tk.run(tk.load(tk.to_hlo(swap(3))))
    assert run.verdict == "deadlocks"
    assert [(wait.device, wait.op.name, wait.op.line) for wait in run.waits] == [(n, "out", 7) for n in range(3)]
    assert "device 0 waits for device 1, which waits for device 2, which waits for device 0" in run.why().summary
    assert [event.value for event in run.in_flight] == [0, 1, 2]


def test_a_device_that_never_arrives_is_named_with_the_trip():
    run = tk.run(tk.load(MODULES / "reports/one_device_leaves_early.hlo"), devices=2)
    assert [(wait.device, wait.trips) for wait in run.waits] == [(0, (6,))]
    assert "device 1 has finished" in run.why().summary
    assert run.remedy is None


def question_and_answer():
    b = tk.HloBuilder()

    def asker():
        answer = b.recv("f32[]", channel=2, name="answer")
        b.send(1.0, channel=1, name="question")
        return answer

    return b.build_group(asker, lambda: b.send(b.add(b.recv("f32[]", channel=1), 1), channel=2))


@pytest.mark.parametrize(
    ("program", "words"), [(swap(), "move the wait"), (question_and_answer(), "the token of question")]
)
def test_a_remedy_cures_every_order(program, words):
    remedy = tk.run(program).remedy
    assert words in remedy.text
    assert not tk.search(remedy.program).deadlocks
    assert tk.to_hlo(eval(remedy.code)) == tk.to_hlo(remedy.program)


def test_a_missing_token_hangs_only_in_another_order():
    program = question_and_answer().with_token("answer", "question").with_token("answer", None)
    assert tk.run(program).verdict == "runs"
    assert {tk.run(program, seed=seed).verdict for seed in range(20)} == {"runs", "deadlocks"}
    assert tk.run(program, schedule=["answer_start", "answer_done"]).finish().verdict == "deadlocks"


def test_a_run_is_a_value():
    whole = tk.run(threaded_ring(3), seed=4)
    half = whole.at(len(whole) // 2)
    assert (half.verdict, half.back().step().schedule) == ("paused", half.schedule)
    assert half.step().schedule == whole.schedule[: len(half) + 1]
    assert half.pick(half.ready[-1]).finish().results == whole.results == [1, 2, 0]
    assert tk.run(whole.program, schedule=whole.schedule).rows() == whole.rows()
    assert len(half) == len(whole) // 2
    with pytest.raises(tk.InputError, match="is not ready"):
        whole.at(0).pick("recv_done")


@pytest.mark.parametrize(("capacity", "verdict"), [(0, "deadlocks"), (1, "deadlocks"), (2, "runs")])
def test_capacity(capacity, verdict):
    b = tk.HloBuilder()
    for value in (1.0, 2.0):
        b.send(value, route=ring_of(2))
    run = tk.run(b.build([b.recv("f32[]", route=ring_of(2)) for _ in range(2)]), capacity=capacity)
    assert run.verdict == verdict
    assert verdict != "runs" or run.results == [(1, 2), (1, 2)]


@pytest.mark.parametrize("when", ["before", "after", "today"])
def test_a_channel_pairs_the_ends_of_one_sharded_module(when):
    b = tk.HloBuilder(landmark=when)
    data = b.recv("f32[]", channel=7, sharding=1)
    b.send(b.constant(3.0), channel=7, sharding=0)
    run = tk.run(b.build(b.negate(data)))
    assert (run.verdict, repr(run.results[0]), run.results[1]) == ("runs", "?", -3)


def test_the_host_is_called_once_however_often_a_run_is_replayed():
    b, sent, numbers = tk.HloBuilder(), [], iter([5, 6])
    b.send(b.negate(b.recv("s32[2]", channel=1, host=True)), channel=2, host=True)
    run = tk.run(b.build(), host={1: numbers.__next__, 2: sent.append})
    assert run.at(0).finish().state.keys() == {"channel 2 from device 0"}
    assert (np.array(sent).tolist(), next(numbers)) == ([[-5, -5]], 6)
    assert "host={1: data}" in repr(tk.run(b.build()))


@pytest.mark.parametrize("name", ["tf_send_recv.hlo", "tf_send_recv_loop.hlo"])
def test_a_transfer_with_no_peer_is_named_with_the_way_to_supply_one(name):
    program = tk.example(name)
    run = tk.run(program)
    assert run.verdict == "invalid"
    assert [step.op.name for step in run.why().steps] == ["XlaSend.4", "XlaRecv.5"]
    assert "as a group" in repr(run)
    assert tk.run(program, host={1: None, 2: None}).verdict == "runs"


def test_a_peer_can_be_given_as_a_group():
    b = tk.HloBuilder()
    peer = b.build(b.send(b.negate(b.recv("f32[3]", channel=2)), channel=1))
    run = tk.run(tk.load([tk.example("tf_send_recv.hlo"), peer]), {"arg0.1": [1, 2, 3]})
    assert run.results[0].tolist() == [-1, -2, -3]


def test_shard_map_gives_each_device_its_part():
    program, x = tk.example("jax_psend_precv.hlo"), np.arange(8).reshape(4, 2)
    assert (tk.run(program).verdict, len(tk.run(program).devices)) == ("runs", 4)
    assert np.concatenate(tk.run(program, [x]).results).tolist() == [[0, 1], [2, 4], [6, 8], [10, 12]]


def test_a_pipeline_computes_what_its_layers_do():
    expected = np.ones((4, 16))
    for _ in range(3):
        expected = np.tanh(expected @ (np.eye(16) / 2))
    np.testing.assert_allclose(tk.run(pipeline(3, 2), [np.eye(16) / 2]).results[-1], expected, rtol=1e-5)


def guarded_by(condition, size):
    b = tk.HloBuilder()
    big = b.broadcast(1.0, dimensions=[], shape=f"f32[{size},{size}]", name="big")
    b.custom_call(big, shape="f32[]", custom_call_target="kernel")
    b.send(b.add(b.constant(1.0), 2), route=[(0, 1)])
    count = b.recv("f32[]", route=[(0, 1)])
    b.conditional(
        b.compare(condition(b, big, count), 0, direction="GT"),
        [lambda x: b.all_reduce(x, to_apply=b.add), b.negate],
        1.0,
    )
    return b.build()


def test_control_mode_follows_a_selector_through_a_channel_and_skips_the_rest():
    program = guarded_by(lambda b, big, count: count, 100_000)
    with pytest.raises(tk.InputError, match="compute='control'"):
        tk.run(program, compute="all")
    assert "device 0 has finished" in tk.run(program).why().summary


def test_control_mode_says_when_a_branch_needs_what_it_skipped():
    def total(b, big, _):
        return b.reduce(big, 0.0, dimensions=[0, 1], to_apply=b.add)

    assert tk.run(guarded_by(total, 10), compute="control").verdict == "runs"
    run = tk.run(guarded_by(total, 100_000), compute="control")
    assert run.verdict == "unknown"
    assert "depends on big, which was skipped for its size" in repr(run)


@pytest.mark.parametrize("talks", [False, True])
def test_an_endless_loop_is_a_result(talks):
    b = tk.HloBuilder()
    loop = b.while_loop(lambda _: True, lambda x: b.all_reduce(x, to_apply=b.add) if talks else b.negate(x), 1.0)
    run = tk.run(b.build(loop), max_steps=500)
    assert run.verdict == "unknown"
    assert "raise max_steps" in repr(run)


def test_a_custom_call_can_be_given_a_meaning():
    program = entry('c = f32[2] custom-call(p), custom_call_target="twice"')
    with pytest.raises(tk.InputError, match="does not know what twice computes"):
        tk.run(program, [[1, 2]])
    assert tk.run(program, [[1, 2]], ops={"twice": lambda x: 2 * x}).results[0].tolist() == [2, 4]


def test_ends_of_different_shapes_give_a_warning_and_no_data():
    b = tk.HloBuilder()
    b.send(1.0, route=[(0, 1)])
    run = tk.run(b.build(b.recv("f32[2]", route=[(0, 1)])))
    assert (run.verdict, repr(run.results[1]), len(run.warnings)) == ("runs", "?", 1)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("f32[2] all-reduce(v), replica_groups=[2,2]<=[2,2]T(1,0), to_apply=sum", [[2, 22], [4, 24], [2, 22], [4, 24]]),
        ("f32[2] all-reduce(v), replica_groups=mesh['a'=2,'b'=2] {'b'}, to_apply=sum", [[1, 21]] * 2 + [[5, 25]] * 2),
        (
            "f32[1] reduce-scatter(v), replica_groups={{0,1},{2,3}}, dimensions={0}, to_apply=sum",
            [[1], [21], [5], [25]],
        ),
        ("f32[2] all-to-all(v), replica_groups={{0,1},{3,2}}, dimensions={0}", [[0, 1], [10, 11], [13, 12], [3, 2]]),
        ("f32[2] collective-broadcast(v), replica_groups={{1,0},{2,3}}", [[1, 11], [1, 11], [2, 12], [2, 12]]),
        ("f32[4] all-gather-done((f32[2], f32[4]) s)", [[0, 10, 1, 11]] * 2 + [[2, 12, 3, 13]] * 2),
    ],
)
def test_collectives(line, expected):
    start = "s = (f32[2], f32[4]) all-gather-start(v), replica_groups={{0,1},{2,3}}, dimensions={0}\n" * (
        "done" in line
    )
    summing = "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  c = add(a, b) }"
    program = entry(f"v = copy(p)\n{start}r = {line}", summing)
    assert [part.tolist() for part in tk.run(program, lambda n: [[n, n + 10]]).results] == expected


# Each result is that of XLA's evaluator.
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("r = divide(s32[3] constant({-7, 7, 5}), s32[3] constant({2, -2, 0}))", [-3, -3, -1]),
        ("r = remainder(s32[3] constant({-7, 7, 5}), s32[3] constant({2, -2, 0}))", [-1, 1, 5]),
        ("r = shift-right-arithmetic(s8[2] constant({-8, -8}), s8[2] constant({1, 9}))", [-4, -1]),
        ("r = shift-left(u8[2] constant({3, 3}), u8[2] constant({7, 8}))", [128, 0]),
        ("r = s8[3] convert(f32[3] constant({300, -1.9, nan}))", [127, -1, 0]),
        ("r = add(bf16[1] constant({256}), bf16[1] constant({1}))", [256]),
        ("r = add(f16[1] constant({2048}), f16[1] constant({3}))", [2052]),
        ("r = round-nearest-afz(f32[3] constant({0.5, -2.5, 1.4}))", [1, -3, 1]),
        ("r = count-leading-zeros(s32[3] constant({0, 1, -1}))", [32, 31, 0]),
        ("r = power(s32[3] constant({2, -1, 3}), s32[3] constant({-1, -3, 2}))", [0, -1, 9]),
    ],
)
def test_corners_of_arithmetic(body, expected):
    assert tk.run(tk.load(f"ENTRY e {{ {body} }}")).results[0].astype(float).tolist() == expected


@pytest.mark.parametrize("count", [1, 2, 7, 33])
def test_sorting_is_stable(count):
    b, keys = tk.HloBuilder(), np.random.default_rng(count).integers(0, 5, (2, count))
    operands = b.parameter(f"s32[2,{count}]"), b.iota(shape=f"s32[2,{count}]", iota_dimension=1)
    ordered = b.sort(*operands, dimensions=[1], to_apply=lambda x, y, *_: b.compare(x, y, direction="LT"))
    assert tk.run(b.build(ordered), [keys]).results[0][1].tolist() == np.argsort(keys, kind="stable").tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": [[1, 2]]}, r"expected \[4\]"),
        ({"inputs": {"y": 1}}, "no parameter 'y'"),
        ({"inputs": ["text"]}, "expected a number"),
        ({"inputs": np.ones(4)}, "a list of 1 input"),
        ({"capacity": -1}, "whole number from 0"),
        ({"devises": 2}, "Did you mean devices"),
        ({"variables": 1}, "TensorFlow programs only"),
        ({"devices": 10**6}, "at most"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(tk.InputError, match=message):
        tk.run(exchange().with_route("out", "0->1").with_route("back", "0->1"), **options)


def test_a_long_chain_of_calls_overflows_nothing():
    for last in ("negate(x)", "all-gather(x), dimensions={0}"):
        chain = "".join(f"f{n + 1} {{ x = f32[2] parameter(0)\n y = call(x), to_apply=f{n} }}\n" for n in range(1500))
        program = entry("c = call(p), to_apply=f1500", f"f0 {{ x = f32[2] parameter(0)\n y = f32[2] {last} }}\n{chain}")
        assert abs(tk.run(program, [[1, 2]]).results[0]).tolist() == [1, 2]


def test_a_verdict_says_what_it_takes_on_trust():
    b = tk.HloBuilder()
    endless = b.build(b.while_loop(lambda n: b.compare(n, n, direction="EQ"), lambda n: n, b.parameter("s32[]")))
    assert "this loop is taken to end" in repr(tk.run(endless))
    assert "such pairs are left out" in repr(tk.run(swap(4), devices=2))
    summing = "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  c = add(a, b) }"
    assert "leave out 2 and 3" in repr(
        tk.run(entry("r = all-reduce(p), replica_groups={{0,1}}, to_apply=sum", summing), devices=4)
    )


def test_a_collective_of_the_wrong_size_fails():
    assert tk.run(entry("r = f32[4] all-gather(p), dimensions={0}"), [[1, 2]], devices=4).verdict == "fails"


def test_a_host_channel_that_is_not_there_is_refused():
    with pytest.raises(tk.InputError, match="nothing to do for '1': expected 1 and 2"):
        tk.run(exchange(), host={"1": None})


def test_a_remedy_for_many_devices_survives_an_early_wait():
    b, route = tk.HloBuilder(), [(n, (n + 1) % 8) for n in range(8)]
    data, _ = b.recv_with_token("u32[]", b.send(b.replica_id(), route=route), route=route)
    run = tk.run(tk.run(b.build(data)).remedy.program, schedule=[])
    while run.ready:
        run = run.pick(max(run.ready, key=lambda pick: pick.op == "recv_done"))
    assert run.verdict == "runs"
