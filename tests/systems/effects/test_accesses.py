"""What an op accesses, with its regions and callees."""

import random

import numpy as np

import tfcompkit as tk
from tests.programs import edges, function, random_text
from tfcompkit.ir import kernel
from tfcompkit.systems.effects import accesses
from tfcompkit.systems.effects.accesses import UNKNOWN, SideEffect, unite
from tfcompkit.systems.effects.declared import WRITE


def test_uniting_keeps_every_kind_and_blames_a_writer():
    rng = random.Random(2)
    for _ in range(300):
        given = [SideEffect(rng.randrange(5), rng.randint(1, 15), cause, 0, -1) for cause in range(rng.randint(2, 9))]
        table = np.array(given).T
        end = unite(table, 1, len(given), np.arange(5), np.full(5, -1))
        effects = [SideEffect(*column) for column in table.T[:end].tolist()]
        expected = {}
        for effect in sorted(given[1:], key=lambda effect: effect.resource != UNKNOWN):
            expected[effect.resource] = expected.get(effect.resource, 0) | effect.kinds
        assert effects[0] == given[0]
        assert [effect[:2] for effect in effects[1:]] == list(expected.items())
        for effect in effects:
            assert given[effect.cause].resource == effect.resource
            assert given[effect.cause].kinds & WRITE == effect.kinds & WRITE


def test_compiled_and_plain_agree(monkeypatch):
    for seed in range(25):
        found = []
        for size in (0, 2**62):
            monkeypatch.setattr(kernel, "COMPILE_FROM", size)
            result = tk.effects(tk.load(random_text(seed)))
            lists = [result.accesses(op) for op in result.program.module.walk()]
            found.append((result.rows(), [[(repr(one), one.cause.name) for one in each] for each in lists]))
        assert found[0] == found[1], seed


def calls_and_random_ops(rng, count):
    top, functions = tk.Builder(), []
    for g in [*(top.function(f"f{n}") for n in range(count)), top]:
        shape = g.arg("shape", "int32")
        for _ in range(rng.randint(1, 4)):
            if functions and rng.random() < 0.5:
                g.call(rng.choice(functions[-3:]), shape)
            elif rng.random() < 0.85:
                g.RandomUniform(shape, dtype="float32")
            else:
                g.PrintV2(g.constant("here"))
        functions.append(g.returns(shape))
    return top.build(form="flat")


def test_stand_ins_change_no_edge_and_no_list_of_accesses(monkeypatch):
    def answers(text):
        program = tk.load(text)
        result = tk.effects(program)
        pairs = [(row["function"], row["before"], row["after"]) for row in result.rows()]
        lists = [sorted(map(repr, result.accesses(op))) for op in program.ops]
        return pairs, lists, accesses.accesses(program).table.size

    rng = random.Random(4)
    texts = [tk.to_mlir(calls_and_random_ops(rng, rng.randint(2, 9))) for _ in range(60)]
    short = [answers(text) for text in texts]
    stand_ins = accesses.stand_ins
    monkeypatch.setattr(accesses, "stand_ins", lambda program: np.arange(len(stand_ins(program))))
    full = [answers(text) for text in texts]
    assert [found[:2] for found in short] == [found[:2] for found in full]
    assert sum(one[2] < other[2] for one, other in zip(short, full)) > 20


def test_only_the_anonymous_name_is_replaced_by_the_handle():
    g = tk.Builder()
    for op, name in [("dashes", "a-b-c-d-e"), ("anonymous", "cd2c89b7-88b7-44c8-ad83-06c2a9158347")]:
        g.ReadVariableOp(g.VarHandleOp(shared_name=name, dtype="float32", shape=[], name=f"{op}_handle"), name=op)
    result = tk.effects(g.build())
    assert [access.resource for access in result.accesses("dashes")] == ["variable a-b-c-d-e"]
    assert [access.resource for access in result.accesses("anonymous")] == ["variable anonymous_handle"]


def test_a_module_inside_a_function_is_a_barrier_as_in_tensorflow():
    program = function("""%r = "tf.ReadVariableOp"(%v) : (!H) -> !F
    "builtin.module"() ({ func.func @g() { return } }) : () -> ()""")
    assert edges(program) == [("ReadVariableOp", "module_1")]


def test_far_more_side_effects_than_ops(either_mode):
    top = tk.Builder()
    g = top.function("enqueue_all")
    batch = g.arg("batch")
    for ordinal in range(30):
        g.EnqueueTPUEmbeddingBatch(batch, "train", device_ordinal=ordinal)
    callee = g.returns(batch)
    batch = top.arg("batch")
    calls = [top.call(callee, batch, name=f"call{n}") for n in range(30)]
    result = tk.effects(top.build(form="flat"))
    assert [len(result.accesses(call)) for call in calls] == [30] * 30
    assert len(result.edges) == 29
