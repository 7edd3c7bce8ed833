"""An instruction's attributes, from the fields of its proto.

No field is passed over: one that has no spelling here becomes an attribute under its own name. A run then treats it
as it does any attribute that it does not implement, and leaves the result unknown.
"""

import re
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from tfcompkit.formats.hlo.proto import placement
from tfcompkit.formats.hlo.proto.messages import enum_name
from tfcompkit.formats.hlo.proto.placement import as_text, quoted
from tfcompkit.formats.hlo.proto.values import braced, joined, literal_text, shape_of, value_text
from tfcompkit.ir.hlo import text
from tfcompkit.ir.hlo.shapes import Shape

Texts = dict[str, str]
MOST_AXES = 64

# Fields that the line has outside its attributes, or that say again what another does.
ELSEWHERE = {
    *("name", "opcode", "shape", "id", "operand_ids", "parameter_number", "control_predecessor_ids"),
    *("called_computation_ids", "backend_config_payload", "domain_exit_sharding"),
}
RENAMED = {
    "tuple_index": "index",
    "gather_slice_sizes": "slice_sizes",
    "all_reduce_id": "channel_id",
    "custom_call_api_version": "api_version",
    "custom_call_schedule": "schedule",
    "rng_algorithm": "algorithm",
}
# What a field says when it is left out, for the opcodes whose text has it all the same.
USUAL: dict[str, Texts] = {
    **{opcode: {"dimensions": "{}"} for opcode in ("broadcast", "map", "reduce", "reverse", "transpose")},
    **{
        opcode: {"replica_groups": "{}"}
        for opcode in (
            *("all-gather", "all-gather-start", "all-reduce", "all-reduce-start", "all-to-all", "reduce-scatter"),
            *("collective-reduce", "ragged-all-to-all"),
        )
    },
    **{opcode: {"feature_index": "0"} for opcode in ("batch-norm-grad", "batch-norm-inference", "batch-norm-training")},
    **{opcode: {"source_target_pairs": "{}"} for opcode in ("collective-permute", "collective-permute-start")},
    "collective-broadcast": {"replica_groups": "{}", "has_dynamic_root": "false"},
    "custom-call": {"custom_call_target": '""'},
    "dynamic-slice": {"dynamic_slice_sizes": "{}"},
    "fft": {"fft_type": "FFT"},
    "get-tuple-element": {"index": "0"},
    "reduce-precision": {"exponent_bits": "0", "mantissa_bits": "0"},
    "rng-bit-generator": {"algorithm": "rng_default"},
    "rng-get-and-update-state": {"delta": "0"},
    "slice": {"slice": "{}"},
    "topk": {"k": "0", "largest": "false"},
}
# Attributes with the value that XLA assumes, which its text leaves out.
ASSUMED = {("feature_group_count", "1"), ("batch_group_count", "1"), ("api_version", "API_VERSION_ORIGINAL")}
ASSUMED |= {("async_execution_thread", '"main"'), ("inferred_dimension", "-1")}
ALWAYS_LISTED = {
    *("lhs_contracting_dims", "rhs_contracting_dims", "offset_dims", "collapsed_slice_dims", "start_index_map"),
    *("update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims", "index_vector_dim"),
}
JSON_OBJECT = re.compile(rf"(?=\{{){text.BRACKETED}")


def plain(message: Any, name: str) -> str:
    """A field that needs no spelling of its own."""
    field = message.DESCRIPTOR.fields_by_name[name]
    value = getattr(message, name)
    if field.enum_type:
        return enum_name(message, name)
    if isinstance(value, str | bytes):
        return quoted(value)
    if isinstance(value, float):
        return value_text(np.array(value, np.float32))
    if isinstance(value, int):
        return str(value).lower()
    return quoted(" ".join(str(value).split())) if field.message_type else braced(value).lower()


def _set_fields(message: Any) -> Texts:
    return {field.name: plain(message, field.name) for field, value in message.ListFields() if value}


def _dimension_numbers(numbers: Any) -> Texts:
    """Of a dot, a gather or a scatter."""
    texts: Texts = {}
    for field in numbers.DESCRIPTOR.fields:
        value = getattr(numbers, field.name)
        key = field.name.replace("_dimensions", "_dims")
        if field.message_type:
            texts |= _dimension_numbers(value)
        elif value or key in ALWAYS_LISTED:
            texts[key] = plain(numbers, field.name)
    return texts


def _window(window: Any) -> str:
    columns = {  # each with the value that goes without saying
        "size": ([one.size for one in window.dimensions], None),
        "stride": ([one.stride for one in window.dimensions], 1),
        "pad": ([f"{one.padding_low}_{one.padding_high}" for one in window.dimensions], "0_0"),
        "lhs_dilate": ([one.base_dilation for one in window.dimensions], 1),
        "rhs_dilate": ([one.window_dilation for one in window.dimensions], 1),
        "rhs_reversal": ([int(one.window_reversal) for one in window.dimensions], 0),
    }
    written = [f"{key}={joined(items, 'x')}" for key, (items, usual) in columns.items() if set(items) - {usual}]
    return braced(written, " ") if written else ""


def _dim_labels(numbers: Any) -> str:
    def labels(part: str, **named: str) -> str:
        found = {axis: str(n) for n, axis in enumerate(getattr(numbers, f"{part}_spatial_dimensions"))}
        found |= {getattr(numbers, f"{part}_{name}_dimension"): letter for letter, name in named.items()}
        if min(found) < 0 or max(found) > MOST_AXES:
            raise text.Misfit(f"expected a convolution's dimensions to be from 0 to {MOST_AXES}")
        return "".join(found.get(axis, "?") for axis in range(max(found) + 1))

    kernel = labels("kernel", i="input_feature", o="output_feature")
    return f"{labels('input', b='batch', f='feature')}_{kernel}->{labels('output', b='batch', f='feature')}"


def _padding(config: Any) -> str:
    has_interior = any(one.interior_padding for one in config.dimensions)
    sides = [(one.edge_padding_low, one.edge_padding_high, one.interior_padding) for one in config.dimensions]
    return joined((joined(side if has_interior else side[:2], "_") for side in sides), "x")


def _slice(dimensions: Any) -> str:
    has_stride = any(one.stride != 1 for one in dimensions)
    ranges = [(one.start, one.limit, one.stride) for one in dimensions]
    return braced((f"[{joined(one if has_stride else one[:2], ':')}]" for one in ranges), ", ")


def _slice_sizes(sizes: Sequence[int], operands: Sequence[Shape]) -> str:
    """Of a permute in place. The proto runs them together, and each slice has as many as it has start indices."""
    starts = operands[2].walk() if len(operands) == 4 else ()
    ranks = [len(part.parts) for _, part in starts if part.elements and part.parts[0].is_array]
    if sum(ranks) != len(sizes):
        raise text.Misfit("expected a slice size for each start index of a permute")
    rest = iter(sizes)
    return braced(braced(islice(rest, rank)) for rank in ranks)


def _precision(config: Any) -> Texts:
    names = [enum_name(config, "operand_precision", number).lower() for number in config.operand_precision]
    return {
        "operand_precision": braced(names) if any(config.operand_precision) else "",
        "algorithm": enum_name(config, "algorithm").lower().removeprefix("alg_") if config.algorithm else "",
    }


def _accuracy(accuracy: Any) -> str:
    if accuracy.HasField("tolerance"):
        within = accuracy.tolerance
        return f"{{tolerance={{atol={within.atol:g},rtol={within.rtol:g},ulps={within.ulps}}}}}"
    return f"{{mode={enum_name(accuracy, 'mode').lower()}}}" if accuracy.mode else ""


def _aliasing(pairs: Any) -> str:
    sources = [f"({pair.operand_index}, {braced(pair.operand_shape_index)})" for pair in pairs]
    return braced((f"{braced(pair.output_shape_index)}: {source}" for pair, source in zip(pairs, sources)), ", ")


def _statistics(proto: Any) -> str:
    figures = [f"{one.stat_name}={one.stat_val:g}" for one in proto.statistics]
    return braced([f"visualizing_index={proto.stat_index_to_visualize}", *figures]) if figures else ""


def _origin(proto: Any, shape: Shape) -> str:
    arrays = {tuple(one.shape_index): one.original_array for one in proto.elements if one.HasField("original_array")}

    def written(shape: Shape, path: tuple[int, ...]) -> str:
        if shape.is_tuple:
            return f"({joined((written(part, (*path, n)) for n, part in enumerate(shape.parts)), ', ')})"
        if path not in arrays:
            return "{}"
        index = f" {braced(arrays[path].shape_index)}" if arrays[path].shape_index else ""
        return f"{{{quoted(arrays[path].instruction_name)}{index}}}"

    return "{[synthetic_call]}" if proto.is_synthetic_call else f"{{{written(shape, ())}}}"


def json_or_quoted(string: str | bytes) -> str:
    return as_text(string) if JSON_OBJECT.fullmatch(as_text(string)) else quoted(string)


def frontend_attributes(proto: Any) -> str:
    values = {as_text(entry.key): json_or_quoted(entry.value) for entry in proto.map}
    return braced(f"{key}={values[key]}" for key in sorted(values)) if values else ""


# By field: the attribute that it gives, and how its value is spelled. An empty text means no attribute.
SPELLINGS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "backend_config": ("backend_config", json_or_quoted),
    "collective_device_list": ("replica_groups", placement.device_list),
    "comparison_direction": ("direction", as_text),
    "convolution_dimension_numbers": ("dim_labels", _dim_labels),
    "frontend_attributes": ("frontend_attributes", frontend_attributes),
    "fusion_kind": ("kind", as_text),
    "iota_collective_device_list": ("replica_groups", placement.iota_groups),
    "mesh_axes_replica_group_list": ("replica_groups", placement.mesh_groups),
    "metadata": ("metadata", placement.metadata),
    "outfeed_shape": ("outfeed_shape", lambda proto: shape_of(proto).text),
    "output_operand_aliasing": ("output_to_operand_aliasing", _aliasing),
    "padding_config": ("padding", _padding),
    "parameter_replication": ("parameter_replication", lambda proto: plain(proto, "replicated_at_leaf_buffers")),
    "replica_groups": ("replica_groups", placement.listed_groups),
    "result_accuracy": ("result_accuracy", _accuracy),
    "sharding": ("sharding", placement.sharding),
    "slice_dimensions": ("slice", _slice),
    "source_target_pairs": ("source_target_pairs", lambda pairs: braced(braced([p.source, p.target]) for p in pairs)),
    "statistics_viz": ("statistics", _statistics),
    "window": ("window", _window),
}


def _comparison(instruction: Any, operands: Sequence[Shape]) -> Texts:
    """Only an order or a type that does not follow from the operands is written."""
    kind = as_text(instruction.comparison_type)
    if operands and operands[0].element[0] in "psu":
        return {"type": "" if kind in ("SIGNED", "UNSIGNED") else kind}
    is_total = instruction.comparison_order in ("TOTAL", "TOTALORDER") or kind == "TOTALORDER"
    return {"order": "TOTAL"} if is_total else {"type": "" if kind == "FLOAT" else kind}


def _of_field(instruction: Any, name: str, value: Any, operands: Sequence[Shape]) -> Texts:
    if name in SPELLINGS:
        key, spelled = SPELLINGS[name]
        return {key: spelled(value)}
    if name.endswith("_dimension_numbers"):
        return _dimension_numbers(value)
    match name, instruction.opcode:
        case "literal", opcode:
            return {} if opcode == "constant" else {"literal": literal_text(value)}
        case "dimensions", "iota":
            return {"iota_dimension": joined(value)}
        case "dimensions", "reshape":
            return {"inferred_dimension": joined(value)}
        case "dynamic_slice_sizes", "collective-permute" | "collective-permute-start":
            return {"slice_sizes": _slice_sizes(value, operands)}
        case "comparison_type" | "comparison_order", _:
            return _comparison(instruction, operands)
        case "cholesky_options" | "triangular_solve_options", _:
            return _set_fields(value)
        case "precision_config", _:
            return _precision(value)
        case "distribution" | "rng_algorithm", _:
            return {RENAMED.get(name, name): enum_name(instruction, name).lower()}
        case "original_value", _:
            return {"origin": _origin(value, shape_of(instruction.shape))}
        case ("constrain_layout", "custom-call") | ("operand_shapes_with_layout", _):
            shapes = [shape_of(proto).text for proto in instruction.operand_shapes_with_layout]
            return {"operand_layout_constraints": braced(shapes, ", ")}
        case "domain_entry_sharding", _:
            sides = f"entry={placement.sharding(value)}, exit={placement.sharding(instruction.domain_exit_sharding)}"
            return {"domain": f'{{kind="sharding", {sides}}}'}
        case "is_cross_program_prefetch", _ if value:  # as an older XLA says it
            return {"cross_program_prefetch_index": str(instruction.cross_program_prefetch_index)}
        case "cross_program_prefetch_index", _:
            return {name: str(value)}
    is_empty = not (value.ByteSize() if hasattr(value, "ByteSize") else value)
    return {} if is_empty else {RENAMED.get(name, name): plain(instruction, name)}


def attributes_of(instruction: Any, operands: Sequence[Shape]) -> Texts:
    texts = dict(USUAL.get(instruction.opcode, {}))
    for field, value in instruction.ListFields():
        if field.name not in ELSEWHERE:
            texts |= _of_field(instruction, field.name, value, operands)
    return {key: value for key, value in texts.items() if value and (key, value) not in ASSUMED}
