"""The order that TensorFlow's analysis overlooks is in the default answer, and no other is added."""

import json

import pytest

import tfcompkit as tk
from tests.programs import CORPUS, function, names, random_text
from tfcompkit.cli import main

HANDLE = '"tf.VarHandleOp"() {container = "", shared_name = "a"} : () -> !H'
SHUFFLE = '"tf.RandomShuffle"(%x) : (!F) -> !F'
SEND = """"tf._Send"(%x) {tensor_name = "t", send_device = "a", send_device_incarnation = 0 : i64, recv_device = "b"}
    : (!F) -> ()"""
GO_ON = '%go = "tf.Const"() {value = dense<true> : tensor<i1>} : () -> tensor<i1>\n"tf.Yield"(%go) : (tensor<i1>) -> ()'


def write(handle):
    return f'"tf.AssignVariableOp"({handle}, %x) : (!H, !F) -> ()'


def read(handle):
    return f'"tf.ReadVariableOp"({handle}) : (!H) -> !F'


def callee(body, name="g"):
    return f"func.func private @{name}(%x: !F, %v: !H) {{\n{body}\n return\n}}\n"


def loop(body, handle="%v", inside="%in"):
    regions = (
        f'{{\n^bb0({inside}: !H):\n{GO_ON}\n}}, {{\n^bb0({inside}: !H):\n{body}\n"tf.Yield"({inside}) : (!H) -> ()\n}}'
    )
    return f'"tf.WhileRegion"({handle}) ({regions}) {{is_stateless = false}} : (!H) -> !H'


def pair(first, second, more=""):
    body = f'%a = {HANDLE}\n{first} loc("first")\n{second} loc("second")'
    return function(body, more=more)


CALL = "func.call @g(%x, %v) : (!F, !H) -> ()"
DIRECT = '"tf.LegacyCall"(%x, %v) {f = @g} : (!F, !H) -> ()'
STATELESS_IF = '"tf.If"(%x, %x, %v) {then_branch = @g, else_branch = @g, is_stateless = true} : (!F, !F, !H) -> ()'
WHILE = '"tf.While"(%x) {cond = @cond, body = @body, is_stateless = false} : (!F) -> !F'
LOOP_FUNCTIONS = f"""
func.func private @cond(%x: !F) -> !F {{\n%0 = {SHUFFLE}\n return %0 : !F\n}}
func.func private @body(%x: !F) -> !F {{\n{SEND}\n return %x : !F\n}}"""
WRITES_BY_NAME = f"%a = {HANDLE}\n{write('%a')}\n%0 = {SHUFFLE}"
OVERLOOKED = {
    "a variable by name": ("callee_variable", CALL, read("%a"), callee(WRITES_BY_NAME)),
    "the same, two calls deep": (
        "callee_variable",
        CALL,
        read("%a"),
        callee(CALL.replace("@g", "@h")) + callee(WRITES_BY_NAME, "h"),
    ),
    "a direct call": ("stateless_holder", DIRECT, read("%v"), callee(write("%v"))),
    "a direct call of an unknown op": ("stateless_holder", DIRECT, read("%a"), callee('"tf.Mystery"() : () -> ()')),
    "a branch that says it is stateless": ("stateless_holder", STATELESS_IF, read("%v"), callee(write("%v"))),
    "a call of that branch": (
        "stateless_holder",
        CALL.replace("@g", "@h"),
        read("%v"),
        callee(write("%v")) + callee(STATELESS_IF, "h"),
    ),
    "a loop's condition": ("loop_condition", WHILE, SHUFFLE, LOOP_FUNCTIONS),
    "a loop's region": ("region_argument", loop(write("%in")), read("%v"), ""),
    "a loop in a loop": ("region_argument", loop(loop(write("%deep"), "%in", "%deep")), read("%v"), ""),
    "a function with no body": ("bodiless_callee", CALL, read("%a"), "func.func private @g(!F, !H)"),
    "a transfer beside a barrier": ("hidden_transfer", SEND, CALL, callee(f'{SEND}\n"tf.PrintV2"(%x) : (!F) -> ()')),
}
UNORDERED = {
    "a callee that writes only what it is given": (CALL, read("%a"), callee(write("%v"))),
    "a direct call with no effect": (DIRECT, write("%v"), callee('%0 = "tf.Neg"(%x) : (!F) -> !F')),
    "a loop's condition and a variable": (WHILE, write("%v"), LOOP_FUNCTIONS),
    "a loop that reads": (loop(read("%in")), read("%v"), ""),
    "a loop on another variable": (loop(loop(write("%deep"), "%in", "%deep")), read("%a"), ""),
}


@pytest.mark.parametrize("name", OVERLOOKED)
def test_an_overlooked_order_is_kept(name):
    kind, *parts = OVERLOOKED[name]
    program = pair(*parts)
    result = tk.effects(program)
    assert "first" in names(result.predecessors("second"))
    assert not tk.effects(program, as_tensorflow=True).ordered("first", "second")
    assert kind in [warning.kind for warning in result.warnings]
    assert "TensorFlow 2.22 overlooks this order." in result.why("first", "second").summary
    assert tk.effects(result.as_tensorflow.program).edges == result.edges


@pytest.mark.parametrize("name", UNORDERED)
def test_no_other_order_is_added(name):
    assert not tk.effects(pair(*UNORDERED[name])).ordered("first", "second")


def test_effects_inside_a_replicate_are_ordered():
    result = tk.effects(tk.load(CORPUS / "quirks/hidden_in_replicate.mlir"))
    assert (result.ordered("line 3", "line 4"), result.as_tensorflow.ordered("line 3", "line 4")) == (True, False)


def test_no_op_waits_for_itself():
    result = tk.effects(tk.load(CORPUS / "quirks/own_predecessor.mlir"))
    assert (result.predecessors("cluster"), names(result.sinks())) == ([], ["cluster"])
    assert names(result.as_tensorflow.predecessors("cluster")) == ["cluster"]


def test_a_handle_in_a_loops_region_is_the_one_outside():
    program = pair(loop(write("%in")), read("%v"))
    inside = program["AssignVariableOp"].operands[0]
    assert names(tk.aliases(program).resources(inside)) == ["v"]
    assert not tk.aliases(program, as_tensorflow=True).may_alias(inside, "v")
    assert "AssignVariableOp" in tk.effects(program).why(inside).summary


def test_a_loop_that_makes_no_turn_gives_what_it_took():
    program = function(
        f'%a = {HANDLE}\n"tf.While"(%v, %a) {{cond = @c, body = @b, is_stateless = false}} : (!H, !H) -> (!H, !H)',
        more="func.func private @b(%p: !H, %q: !H) -> (!H, !H) { return %q, %q : !H, !H }\n"
        f"func.func private @c(%p: !H, %q: !H) -> !F {{ %0 = {read('%p')}\n return %0 : !F }}",
    )
    assert tk.aliases(program).may_alias("While", "v")
    assert not tk.aliases(program, as_tensorflow=True).may_alias("While", "v")


def test_ops_that_conflict_are_ordered_in_generated_programs():
    """Only a transfer is free of an unknown resource."""

    def conflict(one, other):
        is_shared = one.resource == other.resource
        if "any resource" in (one.resource, other.resource):
            is_shared = not any(access.resource.startswith(("Send", "Recv")) for access in (one, other))
        kinds = [set(access.kinds) - {"alloc"} for access in (one, other)]
        return is_shared and all(kinds) and kinds != [{"read"}, {"read"}]

    conflicts = 0
    for seed in range(30):
        result = tk.effects(tk.load(random_text(seed)))
        for holder in result.program.functions:
            ops = [op for block in holder.regions[0][:1] for op in block.ops]
            for place, late in enumerate(ops):
                for early in ops[:place]:
                    if any(conflict(a, b) for a in result.accesses(early) for b in result.accesses(late)):
                        conflicts += 1
                        assert result.ordered(early, late), (seed, early, late)
    assert conflicts > 50


def test_the_command_gives_either_answer(capsys):
    counts = []
    for options in ([], ["--as-tensorflow"]):
        main(["effects", str(CORPUS / "quirks/loop_arguments_are_new_resources.mlir"), "--json", *options])
        counts.append(len(json.loads(capsys.readouterr().out)["edges"]))
    assert counts == [2, 0]
