"""The lesson's own code, on every example."""

import random
import re
import zlib

import numpy as np
import pytest

import tfcompkit as tk
from tests.course.lesson_code import SOURCES, cse, live
from tests.programs import names, random_module, random_text


def test_each_is_short_and_public():
    assert {*SOURCES} == {"liveness", "cse"}
    for source in SOURCES.values():
        assert len(source.splitlines()) < 40
        assert "._" not in source and "import" not in source


@pytest.mark.parametrize("example", tk.examples())
def test_a_value_is_live_from_its_op_to_its_last_user(example):
    program = tk.example(example)
    found = live(program)
    for function in program.functions:
        if any(op.regions and program.graph.is_node[op.index] for op in function.walk()):
            continue
        ops = [op for op in function.walk() if program.graph.is_node[op.index] or op.type == "func.return"]
        arguments = [value for block in function.regions[0] for value in block.arguments]
        values = [*arguments, *(value for op in ops for value in op.results if value.is_data)]
        spans = {
            value: range(value.op.index + 1 if value.op else 0, max(user.index for user in value.users) + 1)
            for value in values
            if value.users
        }
        for op in ops:
            assert found[op] == {value for value, span in spans.items() if op.index in span}


def test_what_a_region_takes_from_outside_is_live_before_its_op():
    g = tk.Builder()
    flag, x = g.arg("flag", "tensor<i1>"), g.arg("x")
    y = g.Exp(x, name="y")
    branches = [g.region(), g.region()]
    branches[0].returns(branches[0].Neg(y, name="inner"))
    branches[1].returns(branches[1].Abs(x))
    found = live(g.build(g.IfRegion(flag, regions=branches, name="if"), form="flat"))
    assert (sorted(names(found["if"])), names(found["inner"])) == (["flag", "x", "y"], ["y"])


def test_liveness_follows_branches_between_blocks():
    program = tk.load("""func.func @f(%c: i1, %x: tensor<f32>, %y: tensor<f32>) -> tensor<f32> {
        cf.br ^loop
      ^loop:
        %0 = "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>
        %1 = "tf.Abs"(%0) : (tensor<f32>) -> tensor<f32>
        cf.cond_br %c, ^loop, ^end
      ^end:
        return %y : tensor<f32>
    }""")
    assert sorted(names(live(program)["Abs"])) == ["Neg", "c", "x", "y"]


def meaning(program):
    """For each op that is not pure, and each return: a digest of all that flows into it."""
    digests = {}

    def of_value(value):
        return (digests[value.op], value.position) if value.op else (value.owner.name, value.position)

    for op in program.module.walk():
        attrs = {key: value for key, value in op.attrs.items() if key != "metadata"}
        given = [of_value(value) for value in op.operands if value.is_data]
        waits = sorted({digests[other] for other in op.control_inputs})
        digests[op] = hash(repr((op.type if op.is_pure else op.name, sorted(attrs.items()), given, waits)))
    kept = {op for op in program.ops if not op.is_pure}
    return {op.name: digests[op] for op in digests if op in kept or op.type == "func.return"}


def sample(value_type, seed):
    shape = [2 if size is None else size for size in value_type.shape or ()]
    numbers = np.random.default_rng(seed).random(shape) + 1
    return numbers.astype(str if value_type.dtype == object else value_type.dtype or float)


def stand_in(ops):
    """For ops that the executor lacks: results that depend on every operand, typed as those of the nearest op."""

    def compute(*operands):
        shapes = [np.shape(operand) for operand in operands]
        op = max(ops, key=lambda op: sum(value.type.shape == shape for value, shape in zip(op.operands, shapes)))
        seed = zlib.crc32(printed(operands).encode())
        return tuple(sample(value.type, seed) for value in op.results if value.is_data)

    return compute


def outcomes(programs):
    """Run each on the same inputs. An op gets a stand-in if the executor lacks it, or its operands' shapes are off."""
    first = programs[0]
    main = tk.Op(first, first.graph.entry)
    feeds = [op for op in first.ops if op.function == main and op.type in ("hlo.parameter", "tf.Placeholder")]
    fed = {op.node: op.results[0].type for op in feeds}
    fed |= {value.name: value.type for value in main.regions[0][0].arguments}
    inputs = {name: sample(value_type, 0) for name, value_type in fed.items() if value_type.dtype}
    if first.dialect == "hlo":
        channels = [op.attrs.get("channel_id") for op in first.find("send") + first.find("recv")]
        host = dict.fromkeys(filter(None, channels))
        options = {"ops": {}, "host": host}
    else:
        options = {"ops": {}, "variables": 1}
        if not any(op.fetched for op in first.ops if op.function == main):
            options["fetches"] = [op for op in programs[-1].ops if op.function == main and not op.users]
    while True:
        try:
            runs = [tk.run(program, inputs, **options) for program in programs]
        except tk.InputError as error:
            wanted = str(error).partition("ops={'")[2].partition("'")[0]
            assert wanted and wanted not in options["ops"], error
        else:
            misfit = re.search(r"^  (\S+?)(?: \(line \d+\))?: it cannot work on", repr(runs[0]), re.MULTILINE)
            wanted = misfit and first[misfit[1]].type.removeprefix("tf.")
            if not wanted or wanted in options["ops"]:
                return [(run.verdict, printed(run.results), printed(run.state)) for run in runs]
        options["ops"][wanted] = stand_in(first.find(wanted))


# Two wait for another device, and one has variables that a single number does not fit.
ENDINGS = {"send_and_receive.flat": "deadlocks", "jax_swap.stablehlo": "deadlocks", "v1_training.graph": "fails"}


def printed(data):
    with np.printoptions(threshold=10**9, floatmode="unique"):
        return repr(data)


@pytest.mark.parametrize("example", tk.examples())
def test_cse_keeps_what_an_example_computes(example):
    program = tk.example(example)
    merged = cse(program)
    assert meaning(merged) == meaning(program)
    assert len(cse(merged).ops) == len(merged.ops)
    text = tk.to_hlo(merged) if program.dialect == "hlo" else tk.to_mlir(merged)
    assert len(tk.load(text).ops) == len(merged.ops)
    before, after = outcomes([program, merged])
    assert before == after
    assert before[0] == ENDINGS.get(example, "runs")


@pytest.mark.parametrize("seed", range(20))
def test_cse_keeps_the_meaning_of_generated_programs(seed):
    for program in (tk.load(random_text(seed)), random_module(seed)):
        assert meaning(cse(program)) == meaning(program)


@pytest.mark.parametrize("form", ["flat", "island", "graph"])
@pytest.mark.parametrize("seed", range(10))
def test_cse_keeps_results_where_there_is_much_to_merge(seed, form):
    choose, g = random.Random(seed), tk.Builder()
    v, values, writes = g.variable("v"), [g.arg("x", "tensor<f32>")], []
    for _ in range(40):
        a, b = choose.choice(values[-3:]), choose.choice(values[:2])
        after = writes[-1:] if form == "graph" else []
        kind = choose.choice(["Tanh", "Tanh", "AddV2", "AddV2", "read", "write"])
        if kind == "write":
            reads = [value for value in values[1:] if form == "graph"]
            writes.append(g.AssignVariableOp(v, a, after=after + reads))
        elif kind == "read":
            values.append(g.ReadVariableOp(v, after=after))
        else:
            values += [g.op(kind, *[a, b][: 1 + (kind == "AddV2")]) for _ in range(2)]
    program = g.build(*values, *(writes[-1:] if form == "graph" else []), form=form)
    merged = cse(program)
    before, after = outcomes([program, merged])
    assert before == after
    assert before[0] == "runs" and len(merged.ops) < len(program.ops)


def test_cse_leaves_apart_what_only_looks_alike():
    g = tk.Builder()
    x, v = g.arg("x"), g.variable("v")
    switch = g.Switch(x, g.arg("flag", "tensor<i1>"))
    sides = [g.Identity(switch[0]), g.Identity(switch[1])]
    frames = [g.Enter(x, frame_name=name) for name in "ab"]
    program = g.build(
        *sides,
        *(g.Const(value=1.0, after=op) for op in [*sides, *frames]),
        *(g.Const(value=zero) for zero in (0.0, -0.0)),
        *(g.Neg(x, device=f"/device:TPU:{core}") for core in (0, 1)),
        *(g.ReadVariableOp(v) for _ in range(2)),
        *(g.RandomUniform(g.constant([2], name="shape")) for _ in range(2)),
        *(g.Placeholder() for _ in range(2)),
    )
    assert [op.node for op in program.ops if op not in cse(program)] == ["shape"]


def test_cse_does_not_take_elided_constants_for_equal():
    const = '"tf.Const"() {value = dense_resource<__elided__> : tensor<9xf32>} : () -> tensor<9xf32>'
    mlir = tk.load(f"func.func @f() {{ %0 = {const}\n %1 = {const}\n return }}")
    hlo = tk.load("ENTRY e {\n a = f32[99] constant({...})\n b = f32[99] constant({...})\n c = f32[99] add(a, b)\n}")
    assert [len(cse(program).ops) for program in (mlir, hlo)] == [2, 3]
