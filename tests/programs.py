"""Programs that several tests use."""

import gzip
import json
import random
from dataclasses import replace
from functools import cache
from pathlib import Path

import tfcompkit as tk
from tests.reference.hlo import generate as generate_hlo
from tests.reference.mlir import generate
from tfcompkit.formats.text import to_text
from tfcompkit.ir import syntax
from tfcompkit.ir.facts import Facts
from tfcompkit.ir.hlo import text as hlo_text

CORPUS = Path(__file__).with_name("corpus") / "mlir"
GRAPHS = CORPUS.with_name("graphdef")
MODULES = CORPUS.with_name("hlo")
HANDLE, FLOAT = "tensor<!tf_type.resource<tensor<f32>>>", "tensor<f32>"


def corpus_file(name):
    """The real programs ship in the package, and the rest of the corpus is here."""
    folder, _, file = name.partition("/")
    return Path(tk.__file__).parent / "course/programs" / file if folder == "real" else CORPUS / name


@cache
def random_text(seed):
    return generate.Program(random.Random(f"tests/{seed}")).text()


def function(body, arguments=f"%x: {FLOAT}, %v: {HANDLE}", more=""):
    """Load a function @f around a body, in which !H and !F stand for the types of a handle and a float."""
    text = f"func.func @f({arguments}) {{\n{body}\n  return\n}}\n{more}"
    return tk.load(text.replace("!H", HANDLE).replace("!F", FLOAT))


def training_step(form="graph"):
    """Two enqueues that are fetched, a MustExecute op, and a write and read of one variable."""
    g = tk.Builder()
    batch, mode, v = g.arg("batch"), g.constant("train", name="mode"), g.variable("v")
    first = g.EnqueueTPUEmbeddingBatch(batch, mode, device_ordinal=0, name="first")
    second = g.EnqueueTPUEmbeddingBatch(batch, mode, device_ordinal=0, name="second")
    table = g.arg("table")
    g.LoadTPUEmbeddingAdagradParameters(table, table, name="load")
    g.AssignVariableOp(v, g.constant(1.0, name="one"), name="write")
    return g.build(g.ReadVariableOp(v, name="read"), first, second, form=form)


def diamond(depth, width=2):
    """Each function calls the next one `width` times, and the last needs its second argument."""
    top = tk.Builder()
    below = None
    for g in [*(top.function(f"level{n}") for n in range(depth)), top]:
        x, size = g.arg("x"), g.arg("size", "int32")
        for _ in range(width if below else 1):
            x = g.call(below, x, size) if below else g.Reshape(x, size)
        below = g.returns(x)
    return top.build()


@cache
def random_module(seed, flavour=None):
    flavour = flavour or generate_hlo.FLAVOURS[seed % len(generate_hlo.FLAVOURS)]
    return tk.load(str(generate_hlo.random_module(random.Random(f"tests/{seed}"), flavour)))


def entry(body, before="", **options):
    """Load a module whose entry has the array p and the token t, and then this body."""
    return tk.load(f"{before}\nENTRY e {{\np = f32[2] parameter(0)\nt = token[] after-all()\n{body}\n}}", **options)


def exchange(landmark="today"):
    """A send and a recv that nothing orders."""
    b = tk.HloBuilder(landmark=landmark)
    x = b.parameter("f32[4]", name="x")
    b.send(x, channel=1, name="out")
    return b.build(b.add(x, b.recv("f32[4]", channel=2, name="back"), name="sum"))


def plain_text(program):
    """As TensorFlow or XLA would print it, with no landmarks or changed facts."""
    return to_text(replace(program, facts=Facts()))


def names(ops):
    return [op.name for op in ops]


def edges(program):
    return [(edge.before.name, edge.after.name) for edge in tk.effects(program).edges]


def ring_of(devices):
    return [(n, (n + 1) % devices) for n in range(devices)]


def swap(devices=2):
    """Each device sends its number on round a ring, with nothing to say that it must post before it waits."""
    b = tk.HloBuilder()
    b.send(b.replica_id(), route=ring_of(devices), name="out")
    return b.build(b.recv("u32[]", route=ring_of(devices), name="back"))


def threaded_ring(devices, rounds=2):
    """All but the last device send onward, and then the last closes the ring. One token goes through all transfers."""
    b = tk.HloBuilder()
    value, token = b.replica_id(), b.after_all()
    for _ in range(rounds):
        parts = []
        for route in (ring_of(devices)[:-1], ring_of(devices)[-1:]):
            data, token = b.recv_with_token("u32[]", b.send_with_token(value, token, route=route), route=route)
            parts.append(data)
        value = b.add(*parts)
    return b.build(value)


def pipeline(devices, batches):
    """Each device takes a micro-batch from the one before, applies its layer, and hands it on."""
    b, route = tk.HloBuilder(), ring_of(devices)[:-1]
    weights = b.parameter("f32[16,16]")

    def trip(state):
        count, w, _, token = state
        data, token = b.recv_with_token("f32[4,16]", token, route=route)
        given = b.select(b.compare(b.replica_id(), 0, direction="EQ"), b.add(data, 1), data)
        result = b.tanh(b.dot(given, w, lhs_contracting_dims=[1], rhs_contracting_dims=[0]))
        return b.add(count, 1), w, result, b.send_with_token(result, token, route=route)

    start = 0, weights, b.broadcast(0.0, dimensions=[], shape="f32[4,16]"), b.after_all()
    return b.build(b.while_loop(lambda state: b.compare(state[0], batches, direction="LT"), trip, start)[2])


def stale_read(form="graph"):
    g = tk.Builder()
    v = g.variable("v")
    update = g.AssignVariableOp(v, 10.0, name="update")
    return g.build(g.ReadVariableOp(v, name="seen"), *[update] * (form == "graph"), form=form)


def branching():
    """A conditional in the style of TensorFlow 1."""
    g = tk.Builder()
    switch = g.Switch(g.arg("x"), g.arg("flip", "bool"), name="switch")
    return g.build(g.Merge(switch[0], g.Neg(switch[1], name="negated"), name="y")[0])


ODD = "</script></text>]]>--><marquee onstart='x'>\"\"\"''' \\\" \\N{x} \\ &amp; ${x} \x1b[2J\a\x9b\n; planted = 1 #"


def odd_program(dialect):
    """One with ODD wherever its format lets a name or a string be anything."""
    if dialect == "hlo":
        odd = hlo_text.quote(ODD)
        return tk.load(
            f"ENTRY e {{\n p = f32[] parameter(0), metadata={{op_name={odd} source_file={odd} source_line=1}}\n"
            f" dead = f32[] custom-call(p), custom_call_target={odd}, backend_config={odd}\n"
            f" ROOT c = f32[] custom-call(p), custom_call_target={odd}, custom_call_has_side_effect=true\n}}"
        )
    if dialect == "graphdef":
        odd = '"' + "".join(f"\\{byte:03o}" for byte in ODD.encode()) + '"'
        return tk.load(
            f'node {{ name: "v" op: "VarHandleOp" device: {odd} attr {{ key: "shared_name" value {{ s: {odd} }} }} '
            'attr { key: "dtype" value { type: DT_FLOAT } } attr { key: "shape" value { shape {} } } } '
            f'node {{ name: "r" op: "DestroyResourceOp" input: "v" attr {{ key: {odd} value {{ s: {odd} }} }} }}'
        )
    odd = syntax.quote(ODD)
    return tk.load(
        f"func.func @{odd}(%x: {FLOAT} {{tf._user_specified_name = {odd}}}) {{\n"
        f' %v = "tf.VarHandleOp"() {{container = "", shared_name = {odd}}} : () -> {HANDLE} loc({odd}({odd}:1:1))\n'
        f' %dead = "tf.Neg"(%x) {{{odd} = {odd}}} : ({FLOAT}) -> {FLOAT} loc({odd})\n'
        f' "tf.AssignVariableOp"(%v, %x) {{device = {odd}}} : ({HANDLE}, {FLOAT}) -> () loc({odd})\n'
        f' "tf.{odd[1:-1].replace(" ", "")}"() : () -> ()\n return\n}}'.replace("\\0A", "")
    )


def with_weights(size):
    """A constant of so many floats, written as TensorFlow writes a large one."""
    g = tk.Builder()
    value = tk.Raw(f'dense<"0x{"0000803F" * size}"> : tensor<{size}xf32>')
    return g.build(g.Neg(g.Const(value=value, types=f"tensor<{size}xf32>", name="weights"), name="out"))


@cache
def stablehlo_records():
    """By release of JAX: what `tests/reference/make_stablehlo.py` wrote."""
    paths = sorted(CORPUS.with_name("stablehlo").glob("ops.*.json.gz"))
    return {path.name[4:-8]: json.loads(gzip.decompress(path.read_bytes())) for path in paths}


def stablehlo_texts():
    for release, record in stablehlo_records().items():
        for name, program in record["programs"].items():
            yield from ((release, name, form, text) for form, text in program["texts"].items())
