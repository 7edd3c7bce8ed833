"""What XLA 2.22 says of each opcode: how many operands it takes, what it calls, and whether it has a side effect."""

import re

PREFIX = "hlo."


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


def with_article(opcode: str) -> str:
    return f"an {opcode}" if opcode[0] in "aeiou" else f"a {opcode}"


UNARY = _words(
    "abs acos acosh asin asinh atanh cbrt ceil cosine cosh count-leading-zeros erf exp2 exponential "
    "exponential-minus-one floor imag is-finite log log2 log-plus-one logistic negate not popcnt real reduce-precision "
    "round-nearest-afz round-nearest-even rsqrt sign sine sinh sqrt tan tanh"
)
BINARY = _words(
    "add and atan2 compare complex divide maximum minimum mulhi multiply or power remainder shift-left "
    "shift-right-arithmetic shift-right-logical subtract xor"
)
ON_BITS = _words("and or xor not popcnt count-leading-zeros")
ON_FLOATS = _words(
    "cbrt ceil cosine erf exp2 exponential exponential-minus-one floor is-finite log log2 log-plus-one logistic "
    "round-nearest-afz round-nearest-even rsqrt sine sqrt tan tanh"
)
ELEMENTWISE = (*UNARY, *BINARY, "clamp", "convert", "fma", "select", "map")
_BY_OPERAND_COUNT = {
    0: _words("constant iota parameter partition-id replica-id rng-get-and-update-state"),
    1: UNARY
    + _words(
        "all-gather-done all-reduce-done async-done bitcast bitcast-convert broadcast cholesky collective-permute-done "
        "convert copy copy-done copy-start domain fft get-dimension-size get-tuple-element infeed opt-barrier recv "
        "recv-done reshape reverse rng-bit-generator send-done slice topk transpose while"
    ),
    2: BINARY
    + _words("add-dependency dot gather outfeed pad send set-dimension-size stochastic-convert triangular-solve"),
    3: _words("batch-norm-training clamp fma ragged-dot select select-and-scatter"),
    4: ("scaled-dot",),
    5: ("batch-norm-grad", "batch-norm-inference"),
    6: ("ragged-all-to-all",),
}
_AT_LEAST = {
    0: _words("after-all async-start call custom-call fusion rng tuple"),
    1: _words(
        "all-gather all-gather-start all-reduce all-reduce-start all-to-all async-update collective-broadcast "
        "collective-permute collective-permute-start collective-reduce concatenate dynamic-reshape dynamic-slice map "
        "reduce-scatter scan sort"
    ),
    2: _words("conditional convolution dynamic-update-slice reduce reduce-window"),
    3: ("scatter",),
}
# The least number of operands, and whether there may be more.
OPERANDS = {
    opcode: (count, more)
    for table, more in ((_BY_OPERAND_COUNT, False), (_AT_LEAST, True))
    for count, opcodes in table.items()
    for opcode in opcodes
}

# The attributes that must name computations, in the order in which callees are listed. Of several ways, one is used.
CALLS: dict[str, tuple[tuple[str, ...], ...]] = {
    **dict.fromkeys(
        _words(
            "all-reduce all-reduce-start call collective-reduce map reduce reduce-scatter reduce-window scan scatter "
            "sort"
        ),
        (("to_apply",),),
    ),
    "async-start": (("calls",),),
    "conditional": (("true_computation", "false_computation"), ("branch_computations",)),
    "custom-call": ((), ("to_apply",), ("called_computations",)),
    "fusion": (("calls",),),
    "select-and-scatter": (("select", "scatter"),),
    "while": (("body", "condition"),),
}
CALLEE_KEYS = frozenset(key for ways in CALLS.values() for keys in ways for key in keys)
CONTROL_FLOW = ("call", "while", "conditional", "async-start")  # any other caller embeds its callee

STARTS = ("send", "recv")
DONES = tuple(opcode for opcode in OPERANDS if opcode.endswith("-done"))
TRANSFERS = ("send", "recv", "send-done", "recv-done")
SPLIT = ("copy", "all-reduce", "all-gather", "collective-permute")  # these have a -start and a -done of their own
COLLECTIVES = _words("all-reduce all-gather all-to-all reduce-scatter collective-permute")
SIDE_EFFECTS = (
    *TRANSFERS,
    *_words("infeed outfeed rng rng-get-and-update-state collective-broadcast"),
    *(f"{opcode}-{half}" for opcode in SPLIT[1:] for half in ("start", "done")),
)
TOKEN_OPERAND = {"send": 1, "recv": 0, "infeed": 0, "outfeed": 1, "add-dependency": 1}
CALLBACK = re.compile(r"xla_(ffi_)?(partitioned_)?python_[cg]pu_callback")  # the custom calls by which JAX calls Python
OPAQUE = "_opaque"  # a frontend attribute: this custom-call stands for a StableHLO op that is not known
ROUTE = "_xla_send_recv_source_target_pairs"

# The opcodes of 2018 that have since been replaced, and the attributes that say the same today.
RENAMED: dict[str, tuple[str, dict[str, str]]] = {
    "equal-to": ("compare", {"direction": "EQ"}),
    "not-equal-to": ("compare", {"direction": "NE"}),
    "less-than": ("compare", {"direction": "LT"}),
    "less-than-or-equal-to": ("compare", {"direction": "LE"}),
    "greater-than": ("compare", {"direction": "GT"}),
    "greater-than-or-equal-to": ("compare", {"direction": "GE"}),
    "cross-replica-sum": ("all-reduce", {}),
    "generate-token": ("after-all", {}),
}

# The attributes that are true or false.
FLAGS = _words(
    "constrain_layout custom_call_has_side_effect indices_are_sorted is_composite is_host_transfer is_stable largest "
    "left_side lower unique_indices unit_diagonal use_global_device_ids"
)

# The attributes that a new instruction may be given. The reader keeps any, since a newer XLA may have more.
ATTRIBUTES = CALLEE_KEYS | {
    *_words(
        "algorithm api_version async_execution_thread backend_config batch_group_count channel_id collapsed_slice_dims "
        "constrain_layout cross_program_prefetch_index custom_call_has_side_effect custom_call_target delta dim_labels "
        "dimensions direction distribution domain dynamic_slice_sizes epsilon exponent_bits feature_group_count "
        "feature_index fft_length fft_type frontend_attributes index index_vector_dim indices_are_sorted infeed_config "
        "input_batching_dims inserted_window_dims iota_dimension is_composite is_host_transfer is_stable k kind "
        "largest left_side lhs_batch_dims lhs_contracting_dims literal lower mantissa_bits metadata number offset_dims "
        "operand_batching_dims operand_layout_constraints operand_precision origin outfeed_config outfeed_shape "
        "output_to_operand_aliasing padding parameter_replication replica_groups result_accuracy rhs_batch_dims "
        "rhs_contracting_dims scatter_dims_to_operand_dims scatter_indices_batching_dims schedule sharding slice "
        "slice_sizes source_target_pairs start_index_map start_indices_batching_dims statistics transpose_a type "
        "unique_indices unit_diagonal update_window_dims use_global_device_ids window"
    ),
    *_words("entry_computation_layout execution_thread is_scheduled num_partitions replica_count"),
}
