"""The rules for ops on arrays. Most are one instruction, and the table says where its attributes come from."""

import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from tfcompkit.formats.stablehlo.lowering import Rule, Scope, captured
from tfcompkit.formats.stablehlo.ops import CONSTANTS, Op
from tfcompkit.ir.hlo import opcodes, text
from tfcompkit.ir.hlo.inference import require
from tfcompkit.ir.hlo.shapes import Shape
from tfcompkit.ir.tensors import Array, is_float, widened

Attribute = Callable[[Op], str | None]  # gives the HLO text of one, or None to leave it out
OF_ANY_SIZE = (*opcodes.ELEMENTWISE, "dot", "get-dimension-size", "get-tuple-element", "reduce", "transpose", "tuple")
DIMENSION_LABELS = re.compile(r"\[([\w, ]*)\]\s*x\s*\[([\w, ]*)\]\s*->\s*\[([\w, ]*)\]")


# Attributes.


def braced(items: Iterable[object]) -> str:
    return "{" + ",".join(map(str, items)) + "}"


def numbers(key: str) -> Attribute:
    return lambda op: braced(op.numbers(key))


def any_numbers(key: str) -> Attribute:
    return lambda op: braced(op.numbers(key)) if op.numbers(key) else None


def number(key: str, default: int | None = None) -> Attribute:
    return lambda op: str(op.number(key, default))


def flag(key: str) -> Attribute:
    return lambda op: "true" if op.flag(key) else None


def word(key: str) -> Attribute:
    return lambda op: "".join(op.words(key))


def group_count(key: str) -> Attribute:
    return lambda op: None if op.number(key, 1) == 1 else str(op.number(key))


def precision(op: Op) -> str | None:
    words = op.words("precision_config")
    return braced(words).lower() if set(words) - {"DEFAULT"} else None


def ranges(op: Op) -> str:
    parts = zip(op.numbers("start_indices"), op.numbers("limit_indices"), op.numbers("strides"))
    return braced(f"[{start}:{limit}]" if step == 1 else f"[{start}:{limit}:{step}]" for start, limit, step in parts)


def padding(op: Op) -> str:
    parts = zip(op.numbers("edge_padding_low"), op.numbers("edge_padding_high"), op.numbers("interior_padding"))
    return "x".join(f"{low}_{high}_{inner}" if inner else f"{low}_{high}" for low, high, inner in parts)


def dimension_labels(op: Op) -> list[str]:
    found = DIMENSION_LABELS.findall(op.text("dimension_numbers"))
    require(found, "expected dimension_numbers such as [b, 0, f]x[0, i, o]->[b, 0, f]")
    return [re.sub("[, ]", "", labels) for labels in found[0]]


def window(op: Op, sizes: Sequence[int], **keys: str) -> str:
    """`keys` say which attribute has each part, beside the strides and the padding."""
    ends = op.numbers("padding")
    parts: dict[str, Sequence[object]] = {"size": sizes}
    if any(ends):
        parts["pad"] = [f"{low}_{high}" for low, high in zip(ends[::2], ends[1::2])]
    for part, key in {"stride": "window_strides", **keys}.items():
        if set(op.numbers(key)) - {0 if part == "rhs_reversal" else 1}:
            parts[part] = op.numbers(key)
    return "{" + " ".join(f"{part}={'x'.join(map(str, items))}" for part, items in parts.items() if items) + "}"


def pooling_window(op: Op) -> str:
    return window(op, op.numbers("window_dimensions"), lhs_dilate="base_dilations", rhs_dilate="window_dilations")


def kernel_window(op: Op) -> str:
    kernel = dict(zip(dimension_labels(op)[1], op.operand(1).shape.dimensions))
    sizes = [kernel[label] for label in sorted(kernel) if label.isdigit()]
    return window(op, sizes, lhs_dilate="lhs_dilation", rhs_dilate="rhs_dilation", rhs_reversal="window_reversal")


def sort_dimension(op: Op) -> str:
    axis = op.number("dimension", -1)
    return braced([axis + op.operand(0).shape.rank if axis < 0 else axis])


# Rules.


def symbolic(scope: Scope, op: Op, operands: list[int]) -> list[int]:
    """Few instructions take sizes that are left open. An op that has such is a custom call with no side effect."""
    if op.is_static:
        return scope.opaque(operands)
    called = [scope.computation(region, "region") for region in op.regions]
    texts = {"custom_call_target": text.quote(op.name), "called_computations": braced(called) if called else None}
    return scope.instruction("custom-call", operands, **texts)


def instruction(opcode: str, *callees: str, **attributes: Attribute) -> Rule:
    """`callees` are the attributes that name the op's regions. HLO has no way to hand those a captured value."""

    def lower(scope: Scope, op: Op, operands: list[int]) -> list[int]:
        if op.regions and captured(*op.regions):
            return scope.opaque(operands)
        if not op.is_static and opcode not in OF_ANY_SIZE:
            return symbolic(scope, op, operands)
        texts = {key: attribute(op) for key, attribute in attributes.items()}
        for place, key in enumerate(callees):
            texts[key] = scope.computation(op.region(place), opcode if key == "to_apply" else key)
        return scope.instruction(opcode, operands, **texts)

    return lower


def literal(array: Array) -> str:
    """Each number has as few digits as tell it from its neighbours."""
    array = np.asarray(widened(array))
    if array.dtype.kind == "c":
        items = [f"({real}, {imaginary})" for real, imaginary in zip(_words(array.real), _words(array.imag))]
    else:
        items = _words(array)
    for axis in reversed(range(array.ndim)):
        size = array.shape[axis]
        count = int(np.prod(array.shape[:axis]))
        items = ["{" + ", ".join(items[k * size : (k + 1) * size]) + "}" for k in range(count)]
    return items[0]


def _words(array: Array) -> list[str]:
    words = np.ravel(array).astype(str).tolist()
    if is_float(array.dtype):
        for place in np.flatnonzero(np.isnan(array) & np.signbit(array)):
            words[place] = "-nan"
    return [word.lower().removesuffix(".0") for word in words]


def filled(scope: Scope, written: str, shape: Shape) -> int:
    """An array that has the same value everywhere."""
    scalar = scope.emit("constant", (), Shape(shape.element), literal=written)
    return scope.emit("broadcast", [scalar], shape, dimensions="{}") if shape.rank else scalar


def constant(scope: Scope, op: Op, operands: list[int]) -> list[int]:
    array = op.tensor("value")
    if array is None:  # the text leaves the values out
        return scope.instruction("constant", operands, literal="{...}")
    require(array.shape == op.shape.dimensions, f"this constant does not fit its type: expected {op.shape}")
    if array.size > 1 and not any(array.strides):
        return [filled(scope, literal(array.flat[0]), op.shape)]
    return scope.instruction("constant", operands, literal=literal(array))


def stretched(scope: Scope, value: int, axes: Sequence[int], shape: Shape) -> int:
    """Unlike StableHLO's broadcast, HLO's does not stretch a dimension of size 1, so those go first."""
    given = scope.shape(value)
    fits = len(axes) == given.rank and all(0 <= axis < shape.rank for axis in axes)
    require(fits, f"expected a dimension of {shape} for each dimension of {given}")
    kept = {axis: size for axis, size in zip(axes, given.dimensions) if size != 1 or shape.dimensions[axis] == 1}
    if len(kept) < len(axes):
        value = scope.emit("reshape", [value], Shape(given.element, tuple(kept.values())))
    return scope.emit("broadcast", [value], shape, dimensions=braced(kept))


def broadcast_in_dim(scope: Scope, op: Op, _: list[int]) -> list[int]:
    return [stretched(scope, scope.value(op.operand(0)), op.numbers("broadcast_dimensions"), op.shape)]


def rng(scope: Scope, op: Op, operands: list[int]) -> list[int]:
    """The third operand repeats the result's sizes."""
    distribution = "rng_" + "".join(op.words("rng_distribution")).lower()
    return scope.instruction("rng", operands[:2], distribution=distribution)


def with_sizes(rule: Rule, count: int) -> Rule:
    """For an op whose operands, after the first `count`, give the result's sizes. Its type may give them too."""

    def lower(scope: Scope, op: Op, operands: list[int]) -> Sequence[int]:
        return rule(scope, op, operands[:count]) if op.is_static else symbolic(scope, op, operands)

    return lower


IOTA = instruction("iota", iota_dimension=number("iota_dimension"))
ELEMENTWISE = {opcode.replace("-", "_"): opcode for opcode in opcodes.ELEMENTWISE}
SAME_NAME = "add_dependency bitcast_convert copy dynamic_update_slice reshape stochastic_convert tuple"
BATCH_NORM = {"epsilon": lambda op: op.text("epsilon").partition(" ")[0], "feature_index": number("feature_index")}
DOT_DIMENSIONS = {
    "lhs_batch_dims": any_numbers("lhs_batching_dimensions"),
    "lhs_contracting_dims": numbers("lhs_contracting_dimensions"),
    "rhs_batch_dims": any_numbers("rhs_batching_dimensions"),
    "rhs_contracting_dims": numbers("rhs_contracting_dimensions"),
    "operand_precision": precision,
}
COMPARE = instruction(
    "compare",
    direction=word("comparison_direction"),
    type=lambda op: "TOTALORDER" if "TOTALORDER" in op.words("compare_type") else None,
)

STABLEHLO: dict[str, Rule] = {
    **{name: instruction(opcode) for name, opcode in ELEMENTWISE.items()},
    **{name: instruction(name.replace("_", "-")) for name in SAME_NAME.split()},
    **dict.fromkeys(("dynamic_conv", "dynamic_gather", "dynamic_pad", "real_dynamic_slice"), symbolic),
    "batch_norm_grad": instruction("batch-norm-grad", **BATCH_NORM),
    "batch_norm_inference": instruction("batch-norm-inference", **BATCH_NORM),
    "batch_norm_training": instruction("batch-norm-training", **BATCH_NORM),
    "broadcast": instruction(
        "broadcast", dimensions=lambda op: braced(range(len(op.numbers("broadcast_sizes")), op.shape.rank))
    ),
    "broadcast_in_dim": broadcast_in_dim,
    "cholesky": instruction("cholesky", lower=flag("lower")),
    "compare": COMPARE,
    "concatenate": instruction("concatenate", dimensions=numbers("dimension")),
    "convolution": instruction(
        "convolution",
        window=kernel_window,
        dim_labels=lambda op: "{}_{}->{}".format(*dimension_labels(op)),
        feature_group_count=group_count("feature_group_count"),
        batch_group_count=group_count("batch_group_count"),
        operand_precision=precision,
    ),
    "dot": instruction(
        "dot",
        lhs_contracting_dims=lambda op: braced([op.operand(0).shape.rank - 1]),
        rhs_contracting_dims=lambda _: "{0}",
        operand_precision=precision,
    ),
    "dot_general": instruction("dot", **DOT_DIMENSIONS),
    "dynamic_broadcast_in_dim": with_sizes(broadcast_in_dim, 1),
    "dynamic_iota": with_sizes(IOTA, 0),
    "dynamic_reshape": with_sizes(instruction("reshape"), 1),
    "dynamic_slice": instruction("dynamic-slice", dynamic_slice_sizes=numbers("slice_sizes")),
    "fft": instruction("fft", fft_type=word("fft_type"), fft_length=numbers("fft_length")),
    "gather": instruction(
        "gather",
        offset_dims=numbers("offset_dims"),
        collapsed_slice_dims=numbers("collapsed_slice_dims"),
        start_index_map=numbers("start_index_map"),
        operand_batching_dims=any_numbers("operand_batching_dims"),
        start_indices_batching_dims=any_numbers("start_indices_batching_dims"),
        index_vector_dim=number("index_vector_dim", 0),
        slice_sizes=numbers("slice_sizes"),
        indices_are_sorted=flag("indices_are_sorted"),
    ),
    "get_dimension_size": instruction("get-dimension-size", dimensions=numbers("dimension")),
    "get_tuple_element": instruction("get-tuple-element", index=lambda op: ",".join(map(str, op.numbers("index")))),
    "iota": IOTA,
    "map": instruction("map", "to_apply", dimensions=numbers("dimensions")),
    "pad": instruction("pad", padding=padding),
    "reduce": instruction("reduce", "to_apply", dimensions=numbers("dimensions")),
    "reduce_precision": instruction(
        "reduce-precision", exponent_bits=number("exponent_bits"), mantissa_bits=number("mantissa_bits")
    ),
    "reduce_window": instruction("reduce-window", "to_apply", window=pooling_window),
    "reverse": instruction("reverse", dimensions=numbers("dimensions")),
    "rng": rng,
    "rng_bit_generator": instruction(
        "rng-bit-generator", algorithm=lambda op: "rng_" + "".join(op.words("rng_algorithm")).lower()
    ),
    "scatter": instruction(
        "scatter",
        "to_apply",
        update_window_dims=numbers("update_window_dims"),
        inserted_window_dims=numbers("inserted_window_dims"),
        scatter_dims_to_operand_dims=numbers("scatter_dims_to_operand_dims"),
        input_batching_dims=any_numbers("input_batching_dims"),
        scatter_indices_batching_dims=any_numbers("scatter_indices_batching_dims"),
        index_vector_dim=number("index_vector_dim", 0),
        indices_are_sorted=flag("indices_are_sorted"),
        unique_indices=flag("unique_indices"),
    ),
    "select_and_scatter": instruction("select-and-scatter", "select", "scatter", window=pooling_window),
    "set_dimension_size": instruction("set-dimension-size", dimensions=numbers("dimension")),
    "slice": instruction("slice", slice=ranges),
    "sort": instruction("sort", "to_apply", dimensions=sort_dimension, is_stable=flag("is_stable")),
    "transpose": instruction("transpose", dimensions=numbers("permutation")),
    "triangular_solve": instruction(
        "triangular-solve",
        left_side=flag("left_side"),
        lower=flag("lower"),
        unit_diagonal=flag("unit_diagonal"),
        transpose_a=word("transpose_a"),
    ),
}
RULES = {f"stablehlo.{name}": rule for name, rule in STABLEHLO.items()} | dict.fromkeys(CONSTANTS, constant)
