"""What each of HLO's opcodes computes, which element types XLA takes for it, and which attributes are implemented."""

from tfcompkit.ir.hlo.inference import Site, require
from tfcompkit.systems.execution.ops.hlo.algebra import ALGEBRA
from tfcompkit.systems.execution.ops.hlo.arrays import ARRAYS
from tfcompkit.systems.execution.ops.hlo.random_bits import rng_bit_generator
from tfcompkit.systems.execution.ops.hlo.reductions import REDUCTIONS
from tfcompkit.systems.execution.ops.hlo.special import SPECIAL
from tfcompkit.systems.execution.values import Unknown

# By opcode, or for a custom call by its target.
SEMANTICS = ARRAYS | REDUCTIONS | ALGEBRA | SPECIAL | {"rng-bit-generator": rng_bit_generator}

# By the first letter of the type's name: floats (f and b), complex, signed, unsigned and pred.
ELEMENT_TYPES = {
    "cbrt ceil erf floor fma is-finite round-nearest-afz round-nearest-even": "fb",
    "acos acosh asin asinh atan2 atanh cosh imag real sinh": "fbc",
    "abs sign": "fbcs",
    "divide negate power subtract": "fbcsu",
    "remainder": "fbsu",
    "count-leading-zeros mulhi popcnt shift-left shift-right-arithmetic shift-right-logical": "su",
}
TAKEN = {opcode: letters for names, letters in ELEMENT_TYPES.items() for opcode in names.split()}

GROUPS = "replica_groups device_ids use_global_device_ids constrain_layout"
IMPLEMENTED = {
    **dict.fromkeys(("broadcast", "concatenate", "map", "reduce", "reverse", "transpose"), "dimensions"),
    **dict.fromkeys(("all-gather", "all-reduce", "all-to-all", "reduce-scatter"), f"dimensions {GROUPS}"),
    **dict.fromkeys(("batch-norm-grad", "batch-norm-inference", "batch-norm-training"), "epsilon feature_index"),
    "cholesky": "lower",
    "collective-broadcast": GROUPS,
    "collective-permute": "source_target_pairs",
    "compare": "direction order type",
    "convolution": "window dim_labels feature_group_count batch_group_count",
    "custom-call": "custom_call_target api_version called_computations operand_layout_constraints "
    "output_to_operand_aliasing custom_call_has_side_effect",
    "dot": "lhs_batch_dims lhs_contracting_dims rhs_batch_dims rhs_contracting_dims",
    "dynamic-slice": "dynamic_slice_sizes",
    "fft": "fft_type fft_length",
    "gather": "offset_dims collapsed_slice_dims start_index_map index_vector_dim slice_sizes operand_batching_dims "
    "start_indices_batching_dims",
    "get-dimension-size": "dimensions",
    "iota": "iota_dimension",
    "pad": "padding",
    "reduce-precision": "exponent_bits mantissa_bits",
    "reduce-window": "window",
    "scatter": "update_window_dims inserted_window_dims scatter_dims_to_operand_dims index_vector_dim "
    "input_batching_dims scatter_indices_batching_dims",
    "select-and-scatter": "window select scatter",
    "slice": "slice",
    "sort": "dimensions",
    "topk": "k largest",
    "triangular-solve": "left_side lower unit_diagonal transpose_a",
}
# These describe an instruction, or permit a result that is less exact or less stable than the one given here.
HARMLESS = {
    *("backend_config", "channel_id", "control-predecessors", "frontend_attributes", "metadata", "origin", "sharding"),
    *("inferred_dimension", "statistics", "to_apply"),
    *("algorithm", "indices_are_sorted", "is_stable", "operand_precision", "result_accuracy", "unique_indices"),
}
DEFAULTS = {"has_dynamic_root": "false"}


def check_types(site: Site) -> None:
    given = (site.operands or [site.written])[0].element
    result = site.written.element
    fits = {
        "complex": given in ("f32", "f64"),
        "convert": given[0] != "c" or result != "pred",
        "iota": result != "pred",
    }.get(site.opcode, site.opcode not in TAKEN or given[0] in TAKEN[site.opcode])
    require(fits, f"XLA has no {site.opcode} that takes {given} and gives {result}")


def check_attributes(site: Site) -> None:
    """One that is not implemented leaves the result unknown."""
    implemented = IMPLEMENTED.get(site.opcode.removesuffix("-start"), "").split()
    for key, value in site.texts.items():
        if key not in implemented and key not in HARMLESS and value != DEFAULTS.get(key):
            raise Unknown(f"whose attribute {key}={value} tfcompkit does not implement")
