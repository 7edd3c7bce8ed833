"""TPU clustering: TensorFlow's recorded answers, and what the default does where those are wrong."""

import json
import lzma
from pathlib import Path

import pytest

import tfcompkit as tk
from tfcompkit.cli import main
from tfcompkit.formats.text import to_text

RECORDED = Path(__file__).parents[2] / "corpus" / "mlir" / "answers" / "clusters.jsonl.xz"
CASES = [json.loads(line) for line in lzma.decompress(RECORDED.read_bytes()).splitlines()]
T = "tensor<f32>"
V = f"tensor<!tf_type.resource<{T}>>"
MARK = '{_tpu_replicate = "c"}'


def form(program):
    """All but the names."""
    ops = [op for function in program.functions for op in function.walk()]
    numbers = {op: k for k, op in enumerate(ops)}

    def source(value):
        return numbers[value.op or value.owner], value.op is None, value.position

    return [
        (op.type, [*map(source, op.operands)], [v.type for v in op.results], op.attrs, numbers.get(op.parent))
        for op in ops
    ]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_it_gives_what_tensorflow_gave(case):
    program = tk.load(case["given"])
    theirs = tk.cluster(program, as_tensorflow=True)
    ours = tk.cluster(program)
    if case["formed"] is None:
        assert theirs.refusal and ours.refusal
        return
    assert form(tk.load(to_text(theirs.program))) == form(tk.load(case["formed"]))
    assert all(theirs.why(op).summary.startswith(op.name) for op in program.ops)
    if all(hazard.kind == "unclustered" for hazard in theirs.warnings):
        assert form(ours.program) == form(theirs.program)


def function(*lines):
    body = "\n".join(lines)
    return tk.load(f"func.func @main(%x: {T}, %v: {V}) -> {T} {{\n{body}\nreturn %out : {T}\n}}")


def metadata(replicas=1, cores=1):
    counts = f"num_replicas = {replicas} : i64, num_cores_per_replica = {cores} : i64"
    return f'"tf.TPUReplicateMetadata"() {{_tpu_replicate = "c", {counts}}} : () -> ()'


def add(name):
    return f'"tf.AssignAddVariableOp"(%v, %x) {MARK} : ({V}, {T}) -> () loc("{name}")'


READ = f'%out = "tf.ReadVariableOp"(%v) : ({V}) -> {T} loc("read")'
NEGATE = f'%n = "tf.Neg"(%x) {MARK} : ({T}) -> {T}'


def value(result):
    return tk.run(result.program, {"x": 1.0}, variables=0).results[0]


def test_a_read_between_two_marked_writes_is_refused():
    program = function(metadata(), add("first"), READ, add("second"))
    result = tk.cluster(program)
    assert [op.name for op in result.refusal.path] == ["first", "read", "second"]
    with pytest.raises(tk.InputError, match="4:1: read must run both before and after the cluster 'c'"):
        _ = result.program
    theirs = tk.cluster(program, as_tensorflow=True)
    assert (value(theirs), [hazard.kind for hazard in theirs.warnings]) == (0, ["cycle"])


def test_an_order_that_holds_by_way_of_the_metadata_is_kept():
    program = function(add("write"), metadata(), READ, NEGATE)
    theirs = tk.cluster(program, as_tensorflow=True)
    assert (value(tk.cluster(program)), value(theirs)) == (1, 0)
    assert [hazard.kind for hazard in theirs.warnings] == ["order"]


def test_a_partitioned_output_after_a_plain_one_gets_its_own_results():
    split = f"{{partition_dims = []}} : ({T}) -> ({T}, {T})"
    program = function(
        metadata(replicas=2, cores=2),
        NEGATE,
        f'%a = "tf.Abs"(%x) {MARK} : ({T}) -> {T}',
        f'%plain:2 = "tf.TPUReplicatedOutput"(%n) : ({T}) -> ({T}, {T})',
        f'%whole:2 = "tf.TPUReplicatedOutput"(%a) : ({T}) -> ({T}, {T})',
        f'%p:2 = "tf.TPUPartitionedOutputV2"(%whole#0) {split}',
        f'%q:2 = "tf.TPUPartitionedOutputV2"(%whole#1) {split}',
        f'%out = "tf.AddN"(%p#0, %q#0, %p#1, %q#1) : ({T}, {T}, {T}, {T}) -> {T}',
    )
    ours = tk.cluster(program)
    theirs = tk.cluster(program, as_tensorflow=True)
    assert [value.position for value in ours.program["AddN"].operands] == [2, 3, 4, 5]
    assert [value.position for value in theirs.program["AddN"].operands] == [1, 2, 3, 4]
    assert (ours.warnings, [hazard.kind for hazard in theirs.warnings]) == ([], ["outputs"])


def graph(with_switch=False, replicas=1):
    g = tk.Builder()
    x = g.arg("x")
    if with_switch:
        x = g.Switch(x, g.arg("flip", "bool"))[1]
    described = g.TPUReplicateMetadata(_tpu_replicate="c", num_replicas=replicas, name="metadata")
    return g.build(g.Neg(x, _tpu_replicate="c", name="y")).with_control_edge(described, "y")


def test_the_bridge_clusters_a_graphdef():
    result = tk.bridge(tk.to_graphdef(graph(replicas=2)), ["CPU", "TPU"], enable_mlir_bridge=True)
    assert [step.name for step in result.steps if step.changed] == ["bridge: coarsen", "bridge: cluster"]
    y = result.clusters.program["y"]
    assert (y.parent.type, y.parent.parent.type) == ("tf_device.cluster", "tf_device.replicate")
    assert not result.trip.changed
    assert tk.bridge(graph(), ["CPU"]).clusters is None


def test_the_clusters_are_the_same_from_every_form():
    program = graph(replicas=2)
    for given in (program, tk.cluster(program).coarsened, tk.to_graphdef(program).reachable_program):
        assert [op.name for op in tk.cluster(given).members["c"]] == ["y"]


def test_the_bridge_fails_on_a_program_that_is_refused():
    with pytest.raises(tk.InputError, match="metadata has num_replicas = 0"):
        _ = tk.bridge(graph(replicas=0), ["TPU"], enable_mlir_bridge=True).graph


def test_islands_are_not_merged_around_a_switch():
    assert "may make a value dead" in tk.cluster(graph(with_switch=True)).refusal.summary
    assert [hazard.kind for hazard in tk.cluster(graph(with_switch=True), as_tensorflow=True).warnings] == ["dead"]


def test_other_analyses_see_into_a_cluster():
    program = tk.cluster(tk.example("tpu_step.flat")).program
    assert tk.effects(program).ordered("update", "peek")
    assert program["scaled"].results[0].shape == (2,)
    with pytest.raises(tk.InputError, match="replicate cannot be run"):
        tk.run(program, dict.fromkeys(["x0", "x1", "rate"], (1.0, 2.0)), variables=0)


@pytest.mark.parametrize("as_tensorflow", [False, True])
def test_its_pictures(as_tensorflow):
    result = tk.cluster(tk.example("tpu_step.flat"), as_tensorflow=as_tensorflow)
    assert "moves after" in tk.draw(result).svg
    assert "moves after" in tk.draw(result.why("peek")).svg
    refused = tk.cluster(function(metadata(replicas=0), add("write"), READ), as_tensorflow=as_tensorflow)
    assert "invalid" in tk.draw(refused).svg.partition("</style>")[2]


def test_the_command(tmp_path, capsys):
    out = tmp_path / "out.mlir"
    assert main(["cluster", "example:tpu_step.flat", "--why", "peek", "-o", str(out)]) == 0
    assert "peek must follow update" in capsys.readouterr().out
    assert tk.load(out)["update"].parent.type == "tf_device.cluster"
    tk.save(function(metadata(), add("first"), READ, add("second")), tmp_path / "cycle.mlir")
    assert main(["cluster", str(tmp_path / "cycle.mlir")]) == 1
    assert main(["cluster", str(tmp_path / "cycle.mlir"), "--as-tensorflow"]) == 0
