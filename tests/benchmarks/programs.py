"""Large inputs for the systems that the generators in tests/reference do not exercise. Each has about `size` ops."""

from tests.reference.graphdef.generate import FLOAT, INT, Graph

T = "tensor<4xf32>"
HANDLE = f"tensor<!tf_type.resource<{T}>>"


def spread(size, path):
    """Layers with known shapes. Each product asks for the next of four CPUs, and the placer decides the rest."""
    g = Graph()
    x = g.op("RandomUniform", g.const([8, 8]), T=INT, dtype=FLOAT)
    for layer in range(size // 5):
        y = g.op("MatMul", x, x, T=FLOAT, device=f"/device:CPU:{layer // 8 % 4}")
        mean = g.op("Mean", y, g.const([layer % 2]), T=FLOAT, keep_dims=True)
        x = g.op("Tanh", g.op("Sub", y, mean, T=FLOAT), T=FLOAT)
    g.write(str(path))


def replicated(size, path):
    """One TPU cluster of two replicas that reads a variable, with an op for the host after every nine of its own."""
    mark = '_xla_compile_device_type = "TPU", _replication_info = "step"'
    lines = [
        f"func.func @step(%a: {T}, %b: {T}, %v: {HANDLE}) -> {T} {{",
        f'"tf.TPUReplicateMetadata"() {{{mark}, num_replicas = 2, topology = ""}} : () -> ()',
        f'%x0 = "tf.TPUReplicatedInput"(%a, %b) : ({T}, {T}) -> {T}',
    ]
    layers = size // 10
    for n in range(layers):
        lines.append(f'%w{n}_0 = "tf.ReadVariableOp"(%v) {{{mark}}} : ({HANDLE}) -> {T}')
        lines += [f'%w{n}_{k + 1} = "tf.Tanh"(%w{n}_{k}) {{{mark}}} : ({T}) -> {T}' for k in range(7)]
        lines.append(f'%x{n + 1} = "tf.Mul"(%x{n}, %w{n}_7) {{{mark}}} : ({T}, {T}) -> {T}')
        lines.append(f'%host{n} = "tf.Neg"(%a) : ({T}) -> {T}')
    lines.append(f'%out:2 = "tf.TPUReplicatedOutput"(%x{layers}) : ({T}) -> ({T}, {T})')
    path.write_text("\n".join([*lines, f"return %out#0 : {T}", "}"]))


def updates(size, path):
    """One variable that is read and written again and again, each time after the last."""
    lines = [f"func.func @step(%v: {HANDLE}) {{"]
    for n in range(size // 2):
        lines.append(f'%x{n} = "tf.ReadVariableOp"(%v) : ({HANDLE}) -> {T}')
        lines.append(f'"tf.AssignVariableOp"(%v, %x{n}) : ({HANDLE}, {T}) -> ()')
    path.write_text("\n".join([*lines, "return", "}"]))


def reductions(size, path):
    """HLO for four replicas, with an all-reduce in every layer."""
    lines = [
        "HloModule reductions, replica_count=4",
        "sum {\n a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = f32[] add(a, b)\n}",
        "ENTRY main {",
        "x0 = f32[4] parameter(0)",
    ]
    for n in range(size // 4):
        lines.append(f"y{n} = f32[4] multiply(x{n}, x0)")
        lines.append(f"z{n} = f32[4] all-reduce(y{n}), replica_groups={{{{0,1}},{{2,3}}}}, to_apply=sum")
        lines.append(f"w{n} = f32[4] add(z{n}, x{n})")
        lines.append(f"x{n + 1} = f32[4] tanh(w{n})")
    path.write_text("\n".join([*lines, "}"]))


def dump(size, path):
    """A folder as XLA dumps it, in which one pass turned each tanh into a sine."""
    path.mkdir(exist_ok=True)
    before = path / "module_0000.reductions.0000.simplify.after_pipeline-start.before_algsimp.txt"
    reductions(size, before)
    after = path / "module_0000.reductions.0001.simplify.after_algsimp.before_pipeline-end.txt"
    after.write_text(before.read_text().replace("tanh", "sine"))


def dense(size, path):
    """StableHLO as JAX prints it, for a stack of dense layers."""
    matrix = "tensor<8x8xf32>"
    lines = [f"func.func public @main(%x0: {matrix}, %w: {matrix}, %b: tensor<8xf32>) -> {matrix} {{"]
    layers = size // 5
    for n in range(layers):
        lines += [
            f"%t{n} = stablehlo.transpose %x{n}, dims = [1, 0] : ({matrix}) -> {matrix}",
            f"%y{n} = stablehlo.dot_general %t{n}, %w, contracting_dims = [1] x [0] : ({matrix}, {matrix}) -> {matrix}",
            f"%b{n} = stablehlo.broadcast_in_dim %b, dims = [1] : (tensor<8xf32>) -> {matrix}",
            f"%z{n} = stablehlo.add %y{n}, %b{n} : {matrix}",
            f"%x{n + 1} = stablehlo.tanh %z{n} : {matrix}",
        ]
    path.write_text("\n".join(["module @dense {", *lines, f"return %x{layers} : {matrix}", "}", "}"]))


KINDS = {write.__name__: write for write in (spread, replicated, updates, reductions, dump, dense)}
