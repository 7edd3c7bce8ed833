"""Before and after Send and Recv got tokens in July 2018, and today: each row of the table in book/hlo.md.

The cases at the end are those that came with the change, with the answers that it states.
"""

import pytest

import tfcompkit as tk
from tests.programs import exchange, names

DAYS = ("before", "after", "today")
IN_2018 = pytest.mark.parametrize("when", DAYS[:2])


def by_day(*answers):
    return pytest.mark.parametrize(("when", "expected"), list(zip(DAYS, answers, strict=True)))


def sender(when):
    b = tk.HloBuilder(landmark=when)
    return b.build(b.send(b.parameter("f32[]", name="x"), channel=0, name="s"))


def receiver(when, shape="f32[]"):
    b = tk.HloBuilder(landmark=when)
    start = b.op("recv", b.after_all(), shape=[shape], channel_id=0, name="start")
    return b.build(b.recv_done(start, channel_id=0, name="done"))


def defined(result, op):
    return [position.path for position in result.positions(op) if result.defines(position)]


def kinds(findings):
    return [found.kind for found in findings]


@by_day("(f32[], u32[])", "(f32[], u32[], token[])", "(f32[], u32[], token[])")
def test_shape_of_a_start(when, expected):
    assert sender(when).position("s_start").shape == receiver(when).position("start").shape == expected


@by_day("()", "token[]", "token[]")
def test_shape_of_send_done(when, expected):
    assert sender(when).position("s").shape == expected


@by_day("f32[]", "(f32[], token[])", "(f32[], token[])")
def test_shape_of_recv_done(when, expected):
    assert receiver(when).position("done").shape == expected


@by_day([], ["hlo.get-tuple-element"], ["hlo.get-tuple-element"])
def test_what_the_builders_recv_makes(when, expected):
    b = tk.HloBuilder(landmark=when)
    data = b.recv("f32[3]", channel=1)
    assert [op.type for op in b.build().ops] == ["hlo.after-all", "hlo.recv", "hlo.recv-done", *expected]
    assert data.shape == "f32[3]"


@pytest.mark.parametrize("analysis", [tk.dataflow, tk.points_to])
@by_day([(), (1,)], [(), (1,), (2,)], [(), (1,), (2,)])
def test_what_a_send_defines(analysis, when, expected):
    assert defined(analysis(sender(when)), "s_start") == expected


@pytest.mark.parametrize("analysis", [tk.dataflow, tk.points_to])
@by_day(([], "done{}"), ([(), (1,)], "done{0}"), ([(), (1,)], "done{0}"))
def test_what_a_recv_done_defines(analysis, when, expected):
    result = analysis(receiver(when))
    assert defined(result, "done") == expected[0]
    assert names(result.sources(expected[1])) == ["start{0}"]


@pytest.mark.parametrize("analysis", [tk.dataflow, lambda program: tk.dataflow(program, ssa=True), tk.points_to])
@by_day((5, 4), (6, 7), (6, 7))
def test_counts(analysis, when, expected):
    assert (analysis(sender(when)).count, analysis(receiver(when)).count) == expected


@pytest.mark.parametrize("op", ["out_start", "back_start"])
@by_day(False, False, True)
def test_a_token_operand_that_is_no_token(op, when, expected):
    result = tk.verify(exchange(when).with_operands(op, ["x", "x"] if op == "out_start" else ["x"]))
    assert result.valid is expected
    assert "token" in kinds(result.warnings if expected else result.faults)


@by_day(False, False, True)
def test_a_start_in_a_tuple(when, expected):
    b = tk.HloBuilder(landmark=when)
    start = b.op("send", 1.0, b.after_all(), channel_id=1)
    assert tk.verify(b.build(b.send_done(b.tuple(start)[0], channel_id=1))).valid is expected


@by_day(["channel"], ["channel"], [])
def test_a_transfer_without_a_channel(when, expected):
    assert kinds(tk.verify(sender(when).with_channel("s", None)).faults) == expected


@by_day(["same_id_start"], ["same_id_start"], ["same_route_start"])
def test_what_pairs_the_ends(when, expected):
    b = tk.HloBuilder(landmark=when)
    b.send(1.0, channel=1, route=[(0, 1)])
    b.recv("f32[]", channel=1, route=[(2, 3)], name="same_id")
    b.recv("f32[]", channel=2, route=[(0, 1)], name="same_route")
    assert names(channel.recv for channel in tk.verify(b.build()).channels) == expected


@by_day(False, False, True)
def test_shapes_on_a_channel_of_a_group(when, expected):
    def group(received, channel=1):
        b = tk.HloBuilder(landmark=when)
        return b.build_group(
            lambda: b.send(b.parameter("f32[2]"), channel=1), lambda: b.recv(received, channel=channel)
        )

    fitting = tk.verify(group("f32[2]"))
    assert (fitting.faults, fitting.warnings) == ([], [])
    assert [op.type for op in fitting.channels[0]] == ["hlo.send", "hlo.send-done", "hlo.recv", "hlo.recv-done"]
    for wrong in (tk.verify(group("f32[3]")), tk.verify(group("f32[2]", channel=2))):
        assert wrong.valid is expected
        assert {*kinds(wrong.warnings if expected else wrong.faults)} == {"channel"}


def crossing(when, given, wanted):
    b = tk.HloBuilder(landmark=when)
    element = b.get_tuple_element(b.parameter([f"f32[2,2]{given}"]), index=0, name="element")
    token = b.after_all()
    done = b.recv_with_token(f"f32[2,2]{wanted}", token, channel=1, sharding=1, name="in")
    b.send_with_token(element, token, channel=1, sharding=0, name="out")
    return tk.assign_layouts(b.build(done if when == "before" else done[0]))


@by_day("{0,1}", "{0,1}", "{1,0}")
def test_layout_on_a_channel(when, expected):
    layouts = crossing(when, "{1,0}", "{0,1}")
    assert list(layouts.transfers.values()) == ["f32[2,2]{0,1}", f"f32[2,2]{expected}"]
    assert len(layouts.program.find("copy")) == (expected == "{0,1}")
    assert tk.verify(layouts.program).valid


def around_transfers(when):
    b = tk.HloBuilder(landmark=when)
    own, token = b.get_tuple_element(b.parameter(["f32[4]"]), index=0, name="own"), b.after_all()
    b.send_with_token(own, token, channel=1, sharding=0, name="out")
    done = b.recv_with_token("f32[4]", token, channel=2, sharding=0, name="in")
    data = done if when == "before" else done[0]
    return b.build((b.add(own, data), b.subtract(own, data)))


@by_day("hlo.recv-done", "hlo.get-tuple-element", "hlo.get-tuple-element")
def test_domain_edge_after_a_recv(when, expected):
    edges = tk.isolate_domains(around_transfers(when)).edges
    assert [operand.type for operand, user in edges if user.name == "add"] == [expected]


@pytest.mark.parametrize("make", [exchange, sender, around_transfers])
def test_upgrading_gives_what_the_builder_makes_after_the_change(make):
    old = tk.load(tk.to_hlo(make("before")), landmark="before")
    new = tk.upgrade(old)
    assert tk.verify(old).valid
    assert tk.verify(new).valid
    assert [(op.type, op.results[0].type) for op in new.ops] == [
        (op.type, op.results[0].type) for op in make("after").ops
    ]
    assert tk.to_hlo(new.with_landmark("tokens", "before")) == tk.to_hlo(old)


def test_upgrading_keeps_the_shapes_that_callers_rely_on():
    b = tk.HloBuilder(landmark="before")
    sent = b.call(lambda x: b.send(x, channel=1, name="s"), 1.0)
    new = tk.upgrade(b.build((sent, b.recv(["f32[]", "s32[]"], channel=2)[1])))
    assert tk.verify(new).valid
    assert tk.ordering(new).ordered("s", "s_empty")


@pytest.mark.parametrize(("taker", "giver"), [("back_start", "out"), ("out_start", "back_done")])
def test_an_order_by_token_could_not_be_said_before(taker, giver):
    threaded = exchange().with_token(taker, giver)
    old = threaded.with_landmark("tokens", "before")
    assert "gave no token" in tk.verify(old).faults[0].message
    assert not tk.ordering(old).ordered(taker, giver)
    assert tk.to_hlo(old.with_landmark("tokens", "today")) == tk.to_hlo(threaded)


# The change's own cases. Those on values and buffers of one send and one recv are above.


@IN_2018
def test_received_data_is_live_out(when):
    assert "start{0}" in names(tk.dataflow(receiver(when)).live_out)


@pytest.mark.parametrize(("when", "alias"), [("before", "done{}"), ("after", "done{0}")])
def test_the_receive_buffer_has_one_alias(when, alias):
    buffers = tk.points_to(receiver(when, "f32[1,2,3]"))
    assert names(buffers.sources("start")) == ["start{}"]
    assert names(buffers.aliases("start{0}")) == [alias]


@IN_2018
def test_domains_come_and_go_around_transfers(when):
    program = around_transfers(when)
    domains = tk.isolate_domains(program)
    edges = {*map(repr, domains.edges)}
    assert {"own -> out_start", "in -> add"} <= edges
    assert not any(user.name in ("own", "out", "in_done", "in") for _, user in domains.edges)
    assert domains.program["add"].operands[1].op.type == "hlo.domain"
    assert tk.to_hlo(tk.remove_domains(domains.program)) == tk.to_hlo(program)


def doubling(when, device, of_the_add):
    b = tk.HloBuilder(landmark=when)
    token = b.after_all(sharding=device)
    done = b.recv_with_token("f32[4]", token, channel=1, sharding=device)
    data = done if when == "before" else done[0]
    return b.build(b.send_with_token(b.add(data, data, sharding=of_the_add), token, channel=2, sharding=device))


@IN_2018
def test_one_device_needs_no_domain(when):
    assert tk.isolate_domains(doubling(when, -1, -1)).count == 0


@IN_2018
def test_the_remover_places_an_unsharded_add(when):
    assert tk.remove_domains(doubling(when, 0, None))["add"].attrs["sharding"] == "{maximal device=0}"


@IN_2018
def test_a_send_is_copied_into_the_receivers_layout(when):
    layouts = crossing(when, "{0,1}", "{1,0}")
    assert (layouts.shape("element"), layouts.shape("in")) == ("f32[2,2]{0,1}", "f32[2,2]{1,0}")
    assert layouts.program["out_start"].results[0].type.startswith("(f32[2,2]{1,0},")
    assert layouts.program["out_start"].operands[0].op.type == "hlo.copy"


def both_ways(when):
    b = tk.HloBuilder(landmark=when)
    token = b.after_all()
    start = b.op("recv", token, shape=["f32[]"], channel_id=15, sharding=1, name="first")
    done = b.recv_done(start, channel_id=15, sharding=1)
    b.send_with_token(b.constant(2.1, sharding=0), token, channel=16, sharding=0, after=start)
    return tk.to_hlo(b.build(done))


@IN_2018
def test_transfers_with_a_control_predecessor_read_back(when):
    assert "control-predecessors={first}" in both_ways(when)
    assert tk.to_hlo(tk.load(both_ways(when), landmark=when)) == both_ways(when)


@IN_2018
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (", channel_id=16", ", channel_id=16, calls=first", "send has calls="),
        (", channel_id=16", "", "no channel_id"),
        ("={first}", "={missing}", "missing is not defined"),
    ],
)
def test_faulty_transfers_are_not_read(when, old, new, message):
    with pytest.raises(tk.InputError, match=message):
        tk.load(both_ways(when).replace(old, new, 1), landmark=when)


def test_upgrading_a_module_that_sends_what_it_received():
    b = tk.HloBuilder(landmark="before")
    new = tk.upgrade(b.build(b.send(b.recv("f32[4]", channel=1), channel=2, name="on")))
    assert tk.verify(new).valid
    assert new.position("on_start{0}").shape == "f32[4]"


def test_a_change_of_layout_is_a_difference():
    b = tk.HloBuilder()
    b.send(b.parameter("f32[2,3]"), channel=1, name="out")
    today = b.build(b.recv("f32[2,3]{0,1}", channel=1))
    changes = tk.compare(today, today.with_landmark("tokens", "after"), show=["layouts"])
    assert "payload of out_start: f32[2,3]{1,0} -> f32[2,3]{0,1}" in repr(changes)
