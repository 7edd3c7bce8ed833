"""The analyses of HLO: against naive versions, their explanations, and the corners that the corpus lacks."""

from itertools import combinations

import pytest

import tfcompkit as tk
from tests.programs import entry, exchange, names, random_module
from tfcompkit.systems.tokens.dataflow.flows import DATAFLOW, Flows
from tfcompkit.systems.tokens.side_effects import has_side_effect

NEGATE = "f { x = f32[2] parameter(0)\n ROOT y = negate(x) }"


def ancestors(program):
    found = {}
    for op in program.ops:
        found[op] = {other for value in op.operands for other in (value.op, *found[value.op])}
    return found


@pytest.mark.parametrize("seed", range(12))
def test_values_are_the_least_fixed_point_of_the_flows(seed, either_mode):
    program = random_module(seed)
    result = tk.dataflow(program)
    flows = Flows(program, DATAFLOW)
    held = [{position} if defines else set() for position, defines in enumerate(flows.defines)]
    size = -1
    while size < (size := sum(map(len, held))):
        for source, target in zip(flows.source, flows.target):
            held[target] |= held[source]
    views = flows.positions.views
    assert [result.sources(position) for position in views(range(len(held)))] == [views(values) for values in held]


@pytest.mark.parametrize("seed", range(12))
def test_order_edges_are_the_nearest_effects(seed):
    program = random_module(seed, "effects")
    above, effects = ancestors(program), [op for op in program.ops if has_side_effect(program)[op.index]]
    pairs = {(a, b) for a, b in combinations(effects, 2) if a in above[b]}
    nearest = {(a, b) for a, b in pairs if not any((a, c) in pairs and (c, b) in pairs for c in effects)}
    order = tk.ordering(program)
    assert {*order.edges} == {(a, b) for a, b in nearest if not (b.type.endswith("-done") and b.operands[0].op == a)}
    for a, b in combinations(effects[-8:], 2):
        assert a.function != b.function or order.ordered(a, b) == ((a, b) in pairs)


@pytest.mark.parametrize("seed", range(8))
def test_everything_explains_itself(seed):
    program = random_module(seed)
    pruning, flows = tk.prune(program), [tk.dataflow(program), tk.dataflow(program, ssa=True), tk.points_to(program)]
    for op in program.ops[-40:]:
        assert (" is kept" if pruning.keeps(op) else " is dropped") in pruning.why(op).summary
        for result in (tk.ordering(program), tk.isolate_domains(program), tk.verify(program)):
            assert result.why(op).summary.startswith(op.name)
        for result in flows:
            position = result.positions(op)[-1]
            for source in result.sources(position):
                path = result.why(position, source).path
                assert (path[0], path[-1]) == (source, position)
    assert tk.verify(pruning.program).valid


def test_why_follows_a_value_through_a_loop():
    b = tk.HloBuilder()
    start = (b.parameter("f32[]", name="kept"), b.parameter("f32[]", name="changed"))
    loop = b.while_loop(lambda _: True, lambda state: (state[0], b.negate(state[1], name="next")), start, name="loop")
    program = b.build(loop)
    plain, ssa = tk.dataflow(program), tk.dataflow(program, ssa=True)
    assert plain.why("loop{1}").summary == "loop{1} can hold the 2 values defined at next{} and changed{}."
    assert "may make no trip" in plain.why("loop{1}", "changed").steps[-1].text
    assert plain.why("loop{0}", "changed").summary == "loop{0} and changed{} never hold the same value."
    assert plain.why("changed", "loop{1}") == plain.why("loop{1}", "changed")
    assert names(ssa.sources("loop{0}")) == ["kept{}"]
    assert ssa.why("loop{1}").summary == "loop{1} defines a phi, which merges next{} and changed{}."


def test_every_fault_is_reported():
    result = tk.verify(entry("a = f32[3] negate(p)\ns = (f32[], u32[], token[]) send(p, t)\nb = f32[2] add(p, t)"))
    assert [(found.op.name, found.kind) for found in result.faults] == [
        ("a", "shape"),
        ("s", "pairing"),
        ("b", "shape"),
    ]


# Each verdict is XLA 2.22's.
@pytest.mark.parametrize(
    ("body", "valid"),
    [
        ("a = ((f32[2]), f32[2], u32[]) async-start(p), calls=f\nu = tuple(a)\nd = f32[2] async-done(u#0)", True),
        ("a = ((f32[2]), f32[2], u32[]) async-start(p), calls=f\nc = copy(a)\nd = f32[2] async-done(c)", True),
        ("c = (f32[2], f32[2], u32[]) copy-start(p)\nu = tuple(c)", True),
        ("c = (f32[2], f32[2], u32[]) copy-start(p)\nu = tuple(c)\nd = f32[2] copy-done(u#0)", False),
        ("z = pred[] constant(true)\na = f32[2] select(z, p, p)", True),
        ("g = f32[2] get-tuple-element(p), index=0", False),
        ("i = s32[] constant(1)\na = s32[] exponential(i)", False),
        ("q = f32[?] parameter(1)", False),
    ],
)
def test_corners_of_the_verifier(body, valid):
    assert tk.verify(entry(body, NEGATE)).valid is valid


def test_a_body_that_changes_its_shape_is_valid_but_suspect():
    callees = "c { x = f32[2] parameter(0)  y = pred[] constant(true) }  b { x = f32[2] parameter(0)  y = tuple(x) }"
    program = entry("w = (f32[2]) while(p), condition=c, body=b", callees)
    assert tk.verify(program).valid
    assert names(found.op for found in tk.verify(program).warnings) == ["w"]
    with pytest.raises(tk.InputError, match="cannot be followed through"):
        tk.dataflow(program)


def test_the_done_of_an_async_effect_is_kept():
    callee = "f { x = token[] parameter(0)\n ROOT r = (f32[], token[]) infeed(x) }"
    body = "a = async-start(t), calls=f\nd = async-done(a)\nROOT n = negate(p)"
    assert tk.prune(entry(body, callee)).keeps("d")


def test_must_execute_keeps_dead_code():
    program = exchange().with_op("negate", "x", name="dead")
    assert names(tk.prune(program).pruned) == ["dead"]
    assert not tk.prune(program.with_facts("dead", must_execute=True)).pruned
    assert not tk.prune(program, preserve="negate").pruned


@pytest.mark.parametrize("seed", range(30))
def test_the_remover_undoes_the_isolator(seed, either_mode):
    program = random_module(seed, "sharded")
    isolated = tk.isolate_domains(program)
    assert len(isolated.program.find("domain")) == len(program.find("domain")) + isolated.count
    if not program.find("domain"):
        assert tk.to_hlo(tk.remove_domains(isolated.program)) == tk.to_hlo(program)


def test_the_remover_takes_a_sharding_from_the_border_and_refuses_a_mixed_domain():
    border = 'd = domain(p), domain={kind="sharding", entry={maximal device=1}, exit={replicated}}\na = negate(d)'
    removed = tk.remove_domains(entry(border))
    assert [removed[op].attrs["sharding"] for op in "pa"] == ["{replicated}", "{maximal device=1}"]
    with pytest.raises(tk.InputError, match="one sharding per domain"):
        tk.remove_domains(exchange().with_sharding("x", 0).with_sharding("back", 1))


# Each layout is XLA 2.22's.
@pytest.mark.parametrize(
    ("rest", "layout"),
    [
        ("ROOT a = f32[2,3]{0,1} add(g, g)", "{0,1}"),
        ("ROOT a = f32[2,3]{0,1} copy(g)", "{1,0}"),
        ("ROOT a = f32[3,2]{1,0} transpose(g), dimensions={1,0}", "{0,1}"),
        ("ROOT a = f32[2,2]{0,1} slice(g), slice={[0:2], [0:2]}", "{0,1}"),
        ("ROOT a = (f32[2,3]{0,1}, f32[2,3]{1,0}) tuple(g, g)", "{0,1}"),
        ("a = f32[2,3] add(g, q)\nROOT c = f32[] constant(1)", "{0,1}"),
        ("ROOT a = f32[2,3]{1,0} add(g, q)", "{1,0}"),
    ],
)
def test_a_recv_gets_the_layout_that_its_users_need(rest, layout):
    start = (
        "q = f32[2,3]{0,1} parameter(1)\nr = (f32[2,3]) recv(t)\nd = recv-done(r)\ng = get-tuple-element(d), index=0\n"
    )
    assert list(tk.assign_layouts(entry(start + rest)).transfers.values()) == [f"f32[2,3]{layout}"]


def test_a_long_chain_of_calls_overflows_nothing():
    chain = "".join(f"f{n + 1} {{ x = f32[2] parameter(0)\n y = call(x), to_apply=f{n} }}\n" for n in range(2000))
    program = entry("c = call(p), to_apply=f2000", NEGATE.replace("f {", "f0 {") + "\n" + chain)
    assert tk.verify(program, order=True).valid
    assert names(tk.dataflow(program).live_out) == ["y@f0{}"]


def test_both_operands_reach_a_computation_that_is_two_branches():
    module = entry(
        """c = pred[] parameter(1)
        a = f32[] parameter(2)
        b = f32[] parameter(3)
        ROOT r = f32[] conditional(c, a, b), true_computation=same, false_computation=same""",
        before="same { ROOT q = f32[] parameter(0) }",
    )
    assert names(tk.dataflow(module).sources("r")) == ["a{}", "b{}"]
    assert names(tk.dataflow(module, as_tensorflow=True).sources("r")) == ["a{}"]
    assert [warning.kind for warning in tk.dataflow(module).warnings] == ["shared branch"]
