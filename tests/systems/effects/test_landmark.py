"""The December 2021 change to embedding effects: each behaviour just before it, just after it, and today."""

import pytest

import tfcompkit as tk
from tests.programs import edges, names
from tfcompkit.ir.facts import Facts, op_table

WHEN = ("before", "after", "today")


def by_date(*expected):
    return pytest.mark.parametrize(("when", "expected"), list(zip(WHEN, expected, strict=True)))


def at(when, g, form="flat"):
    return g.build(form=form).with_landmark("effects", when)


def enqueue(g, **attributes):
    return g.EnqueueTPUEmbeddingBatch("ids", "train", **attributes)


def load(g, **attributes):
    return g.LoadTPUEmbeddingAdagradParameters(0.0, 0.0, **attributes)


def embedding_effects(when, op_type):
    return [str(effect) for effect in Facts().with_landmark("effects", when).of(op_type).effects]


@by_date(("write", "write", "reads"), ("write", "read", "writes"), ("write", "read", "writes"))
def test_embedding_effect(when, expected):
    assert embedding_effects(when, "tf.EnqueueTPUEmbeddingBatch") == [f"{expected[0]} TPUEmbedding"]
    for reader in (
        "LoadTPUEmbeddingADAMParameters",
        "RetrieveTPUEmbeddingADAMParameters",
        "SendTPUEmbeddingGradients",
        "RecvTPUEmbeddingActivations",
    ):
        assert embedding_effects(when, f"tf.{reader}") == [f"{expected[1]} TPUEmbedding"]
    g = tk.Builder()
    op = enqueue(g)
    assert repr(tk.effects(at(when, g)).accesses(op)[0]).startswith(f"{expected[2]} TPUEmbedding")


@by_date((False, False, False), (True, False, True), (True, False, False))
def test_two_enqueue_ops(when, expected):
    for other, ordered in zip(({}, {"device_ordinal": 1}, {"device": "/job:b"}), expected):
        g = tk.Builder()
        pair = (
            enqueue(g, device_ordinal=0, device="/job:a"),
            enqueue(g, **{"device_ordinal": 0, "device": "/job:a", **other}),
        )
        assert tk.effects(at(when, g)).ordered(*pair) == ordered


@by_date(set(), {"ordinal"}, {"device_ordinal", "rendezvous", "key", "device", "collective", "fresh", "none"})
def test_resource_instances(when, expected):
    rules = {name: Facts().with_landmark("effects", when).of(name).instance for name in op_table()}
    special = [name for name, rule in rules.items() if rule != "shared"]
    assert {rules[name] for name in special} == expected
    assert len(special) == {"before": 0, "after": 6, "today": 22}[when]


@by_date(False, True, False)
def test_enqueue_with_default_ordinal_and_a_load(when, expected):
    g = tk.Builder()
    pair = enqueue(g), load(g)
    assert tk.effects(at(when, g)).ordered(*pair) == expected


@by_date((False, False), (True, False), (True, True))
def test_must_execute(when, expected):
    facts = Facts().with_landmark("effects", when)
    assert (
        facts.of("tf.LoadTPUEmbeddingAdagradParameters").must_execute,
        facts.of("tf.CheckNumerics").must_execute,
    ) == expected
    count = sum(facts.of(name).must_execute for name in op_table())
    assert count == {"before": 0, "today": 50}.get(when, count)


@pytest.mark.parametrize("when", ["after", "today"])
def test_ordering_ignores_must_execute(when):
    g = tk.Builder()
    g._InternalTestMustExecuteTrait_()
    g._InternalTestMustExecuteTrait_()
    g.declare_op("Mystery")
    g.Mystery()
    assert edges(at(when, g)) == []


@by_date(["named", "fetched"], ["load", "named", "fetched"], ["load", "named", "fetched"])
def test_pruning_keeps(when, expected):
    g = tk.Builder()
    x = g.arg("x")
    g.LoadTPUEmbeddingAdagradParameters(x, x, name="load")
    g.Square(x, name="named")
    g.Abs(x, name="idle")
    g.returns(g.Neg(x, name="fetched"))
    assert names(tk.prune(at(when, g, "graph"), preserve=["Square"]).kept) == expected


@by_date(True, False, False)
@pytest.mark.parametrize("op_type", ["tf.TPUExecute", "tf.TPUExecuteAndUpdateVariables"])
def test_tpu_execute(when, expected, op_type):
    declared = embedding_effects(when, op_type)
    assert ("write TPUEmbedding" in declared) == expected
    assert "write TPUExecute" in declared
    assert any(effect.startswith("write Variable") for effect in declared)


@by_date((True, True, True), (True, True, True), (False, False, False))
def test_send_and_recv(when, expected):
    g = tk.Builder()
    send, other = g._Send(1.0, tensor_name="a"), g._Send(1.0, tensor_name="b")
    g.declare_op("Mystery")
    receive, barrier = g._Recv(tensor_name="c"), g.Mystery()
    result = tk.effects(at(when, g))
    assert (result.ordered(send, other), result.ordered(other, receive), result.ordered(receive, barrier)) == expected


@by_date((["write TPUEmbedding"], False), (["read TPUEmbedding"], True), (None, False))
@pytest.mark.parametrize("op_type", ["tf._RecvTPUEmbeddingActivations", "tf._SendTPUEmbeddingGradients"])
def test_ops_that_have_since_been_renamed(when, expected, op_type):
    facts = Facts().with_landmark("effects", when).of(op_type)
    assert (facts.effects and [*map(str, facts.effects)], facts.must_execute) == expected


def test_a_false_write_kept_ops_alive_outside_graphs():
    g = tk.Builder()
    op = load(g)
    assert tk.prune(at("before", g)).keeps(op)
    assert not tk.prune(at("after", g).with_facts(op, must_execute=False)).keeps(op)


# The cases that came with the change. Ops are numbered as TensorFlow numbers them, and all stand in one island.


def ragged(g, text, ordinal=None):
    given = {} if ordinal is None else {"device_ordinal": ordinal}
    return g.EnqueueTPUEmbeddingRaggedTensorBatch(text, table_ids=[1, 2], **given)


def same_device(g, text, _):
    ragged(g, text, 1), ragged(g, text, 1)


def default_ordinals(g, text, _):
    ragged(g, text), ragged(g, text)


def different_devices(g, text, _):
    ragged(g, text, 1), ragged(g, text, 2)


def load_between(g, text, table):
    ragged(g, text, 1), g.LoadTPUEmbeddingAdagradParameters(table, table), ragged(g, text, 2)


def generator_between(g, text, _, ordinals=(1, 5)):
    functions = {key: tk.Raw("@f") for key in ("init_func", "next_func", "finalize_func")}
    ragged(g, text, ordinals[0]), g.GeneratorDataset(text, text, text, **functions), ragged(g, text, ordinals[1])


def generator_between_defaults(g, text, table):
    generator_between(g, text, table, (None, None))


def two_executes(g, text, _):
    g.TPUExecute(text, text, types=[]), g.TPUExecute(text, text, types=[])


@pytest.mark.parametrize(
    ("fill", "when", "expected"),
    [
        (default_ordinals, "before", {2: [0, 1]}),
        (same_device, "before", {2: [0, 1]}),
        (same_device, "after", {1: [0], 2: [1]}),
        (different_devices, "before", {2: [0, 1]}),
        (different_devices, "after", {2: [0, 1]}),
        (load_between, "before", {3: [0, 1, 2]}),
        (load_between, "after", {3: [0, 1, 2]}),
        (generator_between_defaults, "before", {3: [0, 1, 2]}),
        (generator_between, "before", {3: [0, 1, 2]}),
        (generator_between, "after", {3: [0, 1, 2]}),
        (two_executes, "before", {1: [0], 2: [0, 1]}),
        (two_executes, "after", {1: [0], 2: [1]}),
    ],
)
def test_the_changes_own_ordering_cases(fill, when, expected):
    g = tk.Builder()
    fill(g, g.arg("text", "tensor<!tf_type.string>"), g.arg("table", "tensor<8xf32>"))
    program = at(when, g, "island")
    result, ops = tk.effects(program), program["@step"].walk()
    island = max(expected) + 1
    found = {ops.index(op): [*map(ops.index, before)] for op, before in result.unabridged().items()}
    assert found == {**expected, island + 1: [island]}
    assert result.sinks() == [ops[island + 2]]
    for n in range(island - 1):
        assert result.successors(ops[n]) == [ops[after] for after, before in expected.items() if n in before]


@by_date(False, True, True)
def test_the_changes_own_pruning_case(when, expected):
    g = tk.Builder("must_execute_op")
    op = g._InternalTestMustExecuteTrait_()
    assert tk.prune(at(when, g, "graph")).keeps(op) == expected
