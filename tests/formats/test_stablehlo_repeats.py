"""An op that is like an earlier one is lowered without its rule, and must get what the rule would have given it."""

import pytest

import tfcompkit as tk
from tests.programs import stablehlo_texts
from tfcompkit.formats.stablehlo import arrays, lowering, reader

V = "tensor<3xf32>"
LAYER = """\
  %c{n} = stablehlo.constant dense<{parity}.0> : tensor<1x3xf32> loc("layer{n}/c")
  %b{n} = stablehlo.broadcast_in_dim %c{n}, dims = [0, 1] : (tensor<1x3xf32>) -> tensor<2x3xf32> loc("layer{n}/b")
  %s{n} = stablehlo.subtract %x{n}, {other} : tensor<3xf32>
  %q{n} = chlo.square %s{n} : tensor<3xf32> -> tensor<3xf32>
  %j{n} = chlo.conj %q{n} : tensor<3xf32> -> tensor<3xf32>
  %p{n}:2 = stablehlo.optimization_barrier %j{n}, %x0 : tensor<3xf32>, tensor<3xf32>
  %k{n} = stablehlo.custom_call @xla_python_cpu_callback(%p{n}#0) : (tensor<3xf32>) -> tensor<3xf32>
  %x{next} = stablehlo.sine %k{n} : tensor<3xf32> loc("layer{n}/sin")
"""


def layers(count, last=""):
    body = "".join(LAYER.format(n=n, next=n + 1, parity=n % 2, other=f"%x{n // 2}") for n in range(count))
    return f"func.func @main(%x0: {V}) -> {V} {{\n{body}{last}  return %x{count} : {V}\n}}\n"


def described(text):
    program = tk.load(text)
    return tk.to_hlo(program), program.structure.ops.offset.tolist(), [*program.structure.value_name]


def test_repeats_are_what_the_rules_give(monkeypatch):
    texts = [layers(5), *(text for *_, text in list(stablehlo_texts())[::7])]
    with_repeats = [*map(described, texts)]
    monkeypatch.setattr(lowering, "is_chain", lambda *_: False)
    assert with_repeats == [*map(described, texts)]


def test_a_rule_runs_once_for_ops_that_are_alike(monkeypatch):
    lowered = []

    def constant(scope, op, operands):
        lowered.append(op.results[0].name)
        return arrays.constant(scope, op, operands)

    monkeypatch.setitem(reader.RULES, "stablehlo.constant", constant)
    tk.load(layers(6))
    assert lowered == ["%c0", "%c1"]


def test_an_op_that_differs_only_in_its_result_is_checked():
    last = "  %bad = stablehlo.broadcast_in_dim %c0, dims = [0, 1] : (tensor<1x3xf32>) -> tensor<2xf32>\n"
    with pytest.raises(tk.InputError, match="expected a dimension of f32") as caught:
        tk.load(layers(3, last))
    assert caught.value.line == 26
