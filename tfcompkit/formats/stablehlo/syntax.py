"""The custom syntax of StableHLO's ops. Each function reads what follows the op's name, and fills the op in.

Nearly all are a list of clauses: `stablehlo.pad %x, %zero, low = [0], high = [1], interior = [0] : type`. For those
the table only says which attribute each clause stands for.
"""

import re
from collections.abc import Callable, Mapping, Sequence

from tfcompkit.formats.mlir import custom
from tfcompkit.formats.mlir.generic import BlockArgument, GenericReader, Parsed
from tfcompkit.formats.mlir.values import A_VALUE
from tfcompkit.ir.syntax import A_WORD, CLOSERS, SPACE, STRING, WORD, token

Syntax = Callable[[GenericReader, Parsed], None]
A_KEY = re.compile(rf"{SPACE}({WORD}){SPACE}=", re.ASCII)
AN_ATOM = token(rf"@?{STRING}|[@#]?[\w$.+-]++")
A_CROSS = token(r"x(?=\s*\[)")
A_RANGE = re.compile(r"(-?\d+)\s*:\s*(-?\d+)(?:\s*:\s*(-?\d+))?")
LAYOUTS = token(r"\[[\w, ]*\]\s*x\s*\[[\w, ]*\]\s*->\s*\[[\w, ]*\]")
# A piece of an unknown op's line. The line goes on below if a type or a region follows, as a while's `cond {` does.
UNKNOWN_PART = re.compile(
    r"(?![ \t]*+(?:loc\(|//))[ \t]*+"
    rf'(?:{STRING}|->?|(?P<opener>[<(\[{{])|(?P<colon>:)|[^\s<>()\[\]{{}}":-]++'
    r"|\r?\n\s*+(?=(?!return\b|loc\b|module\b)\w++ ?[({]|:))"
)
WINDOW = {
    "stride": "window_strides",
    "pad": "padding",
    "lhs_dilate": "lhs_dilation",
    "rhs_dilate": "rhs_dilation",
    "reverse": "window_reversal",
}


# Clauses and types.


def clause_value(r: GenericReader) -> str:
    if r.peek() in CLOSERS:
        return r.bracketed(r.peek())
    atom = r.need(AN_ATOM, "an operand, an attribute, or ':' and the op's type")
    return atom + r.bracketed("<") if r.text.startswith("<", r.at) else atom


def read_clauses(r: GenericReader, op: Parsed, unnamed: Sequence[str], named: Mapping[str, str]) -> None:
    """Up to the type. A clause that the table does not have is kept under its own name, or else its number."""
    places = iter(unnamed)
    while (mark := r.peek()) != ":":
        if mark and mark in "(),":
            r.expect(mark)
        elif mark == "%":
            op.operands.append(r.use())
        elif mark == "{":
            op.attributes |= r.entries(r.attribute_ends)
        elif word := r.take(A_KEY):
            key, _, other = named.get(word, word).partition(" x ")
            op.properties[key] = clause_value(r)
            if r.take(A_CROSS):
                op.properties[other or f"{key}_x"] = clause_value(r)
        else:
            key = next(places, f"_{len(op.properties)}")
            op.properties[key] = clause_value(r)


def own_types(r: GenericReader, names: Sequence[str]) -> list[str]:
    """The types that these values were defined with."""
    r.is_repeatable = False
    values = map(r.value_named, names)
    return [r.draft.type_of(value) if value >= 0 else "none" for value in values]


def type_list(r: GenericReader) -> list[str]:
    return r.listed("(", r.type) if r.peek() == "(" else r.separated(r.type)


def read_types(r: GenericReader, op: Parsed) -> None:
    """`: (T, U) -> V`, or `: T, U -> V`. In `: T, U` the last is the result's, and that of all further operands."""
    r.expect(":", "and the op's type")
    if r.peek() == "(":
        op.operand_types, op.results = r.op_signature()
        return
    written = r.separated(r.type)
    op.operand_types = (written + written[-1:] * len(op.operands))[: len(op.operands)]
    op.results = written[-1:]
    if r.accept("->"):
        op.results = type_list(r)


def clauses(*unnamed: str, **named: str) -> Syntax:
    """The attributes that the clauses without a name stand for, in order, and those that the others stand for."""

    def read(r: GenericReader, op: Parsed) -> None:
        read_clauses(r, op, unnamed, named)
        read_types(r, op)

    return read


plain = clauses()


def result_type_only(r: GenericReader, op: Parsed) -> None:
    """In `: T` the operands' types are left out, and are not T."""
    read_clauses(r, op, (), {})
    is_short = not re.compile(rf":{SPACE}\(").match(r.text, r.at)
    read_types(r, op)
    if is_short:
        op.operand_types = own_types(r, op.operands)


def pairwise(r: GenericReader, op: Parsed) -> None:
    """`%a, %b : T, U`, with a result like each operand."""
    custom.terminator(r, op)
    op.results = op.operand_types
    if not op.operands and r.accept("("):
        r.expect(")")


# Ops with a syntax of their own.


def constant(r: GenericReader, op: Parsed) -> None:
    if r.peek() == "(":  # the generic form without its quotes, for a value of another type than the result's
        op.operands = r.operand_list()
        r.after_operands(op)
        return
    op.attributes = r.optional_entries()
    start = r.skip()
    value = op.properties["value"] = r.attribute_text()
    if not (typed := re.search(r">\s*:\s*(tensor<.*)", r.aliases.get(value, value))):
        r.refuse(start, "expected a tensor's values and type, such as dense<1.0> : tensor<f32>")
    op.results = [typed[1]]


def slice_(r: GenericReader, op: Parsed) -> None:
    op.operands = [r.use()]
    if r.peek() == "[":
        ranges = A_RANGE.findall(r.bracketed("["))
        for place, key in enumerate(("start_indices", "limit_indices", "strides")):
            op.properties[key] = f"[{', '.join(numbers[place] or '1' for numbers in ranges)}]"
    plain(r, op)


def reduce_precision(r: GenericReader, op: Parsed) -> None:
    plain(r, op)
    if bits := re.fullmatch(r"e(\d+)m(\d+)", op.properties.pop("format", "")):
        op.properties |= {"exponent_bits": bits[1], "mantissa_bits": bits[2]}


def convolution(r: GenericReader, op: Parsed) -> None:
    def window_clause() -> None:
        word = r.need(A_KEY, "a part of the window, such as stride = [1, 1]")
        op.properties[WINDOW.get(word, word)] = r.bracketed("[")

    op.operands = r.operand_list()
    for mark in ("dim_numbers", "="):
        r.expect(mark)
    op.properties["dimension_numbers"] = r.need(LAYOUTS, "dimensions such as [b, 0, f]x[0, i, o]->[b, 0, f]")
    for mark in (",", "window", "="):
        r.expect(mark)
    r.listed("{", window_clause)
    plain(r, op)


def while_(r: GenericReader, op: Parsed) -> None:
    def carried() -> str:
        name = r.use()
        r.expect("=", "and the value that it starts with")
        op.operands.append(r.use())
        return name

    names = r.listed("(", carried)
    if names:
        r.expect(":", "and the types of the loop's values")
        op.operand_types = op.results = r.separated(r.type)
    if r.keyword("attributes"):
        op.attributes = r.entries()
    arguments = [BlockArgument(name, value_type, 0) for name, value_type in zip(names, op.results)]
    for number, word in enumerate(("cond", "do")):
        r.expect(word)
        op.regions.append(r.region(number, r.block_arguments(arguments)))


def reduce(r: GenericReader, op: Parsed) -> None:
    """The reducer is a region, whose arguments are written in pairs, or one op that it `applies`."""
    starts = []

    def reduced() -> None:
        r.expect("(")
        op.operands.append(r.use())
        for mark in ("init", ":"):
            r.expect(mark)
        starts.append(r.use())
        r.expect(")")

    r.separated(reduced)
    op.operands += starts
    applied = r.need(A_WORD, "an op's name") if r.keyword("applies") else None
    r.expect("across")
    plain(r, op)
    if applied:
        op.regions = [[_applying(r, applied, op.operand_types[-1] if op.operand_types else "none")]]
        return
    r.expect("reducer")
    pairs = [r.listed("(", r.block_argument) for _ in starts]
    arguments = [argument for pair in pairs for argument in pair[:1]]
    arguments += [argument for pair in pairs for argument in pair[1:]]
    op.regions = [r.region(0, r.block_arguments(arguments))]


def _applying(r: GenericReader, op_type: str, scalar: str) -> int:
    arguments = r.draft.typed_values([scalar, scalar], ["%lhs", "%rhs"])
    block = r.draft.block(arguments)
    results = r.draft.typed_values([scalar])
    r.draft.op(op_type, block, arguments, results, offset=r.at - 1)
    r.draft.op("stablehlo.return", block, results, offset=r.at - 1)
    return block


def scan(r: GenericReader, op: Parsed) -> None:
    inputs = r.operand_list()
    r.expect("inits")
    starts = r.operand_list()
    op.operands = inputs + starts
    op.properties["operandSegmentSizes"] = f"[{len(inputs)}, {len(starts)}]"
    for mark in ("dimension", "="):
        r.expect(mark)
    op.properties["dimension"] = clause_value(r)
    if r.keyword("attributes"):
        op.attributes = r.entries()
    op.regions = [r.region()]
    read_types(r, op)


# An op that is not in the table.


def unknown(r: GenericReader, op: Parsed, result_count: int) -> None:
    """The values that its text names are its operands, and the last types after its colon are its results'."""
    start = r.at
    colon = _pass_over(r)
    end = r.at
    written = r.text[start:end]
    names = A_VALUE.findall(re.sub(STRING, "", written))
    op.operands = [name for name in names if r.value_named(name) >= 0]
    op.operand_types = own_types(r, op.operands)
    op.properties["text"] = " ".join(written.split())
    types = []
    if colon is not None and result_count:
        r.at = colon + 1
        types = type_list(r)
        if r.accept("->") or r.keyword("to"):
            types = type_list(r)
    op.results = (["none"] * result_count + types)[len(types) :]
    r.at = end


def _pass_over(r: GenericReader) -> int | None:
    """Read to the first line's end outside all brackets, and give the place of the first colon there."""
    colons = []
    while found := UNKNOWN_PART.match(r.text, r.at):
        r.at = found.end()
        if found["opener"]:
            r.at = found.start("opener")
            r.bracketed(found["opener"])
        elif found["colon"]:
            colons.append(found.start("colon"))
    return min(colons, default=None)


STABLEHLO: dict[str, Syntax] = {
    "broadcast": clauses(sizes="broadcast_sizes"),
    "broadcast_in_dim": clauses(dims="broadcast_dimensions"),
    "compare": clauses("comparison_direction", "compare_type"),
    "complex": result_type_only,
    "composite": clauses("name"),
    "concatenate": clauses(dim="dimension"),
    "constant": constant,
    "convolution": convolution,
    "custom_call": clauses("call_target_name"),
    "dot": clauses(precision="precision_config"),
    "dot_general": clauses(
        batching_dims="lhs_batching_dimensions x rhs_batching_dimensions",
        contracting_dims="lhs_contracting_dimensions x rhs_contracting_dimensions",
        precision="precision_config",
    ),
    "dynamic_broadcast_in_dim": clauses(dims="broadcast_dimensions"),
    "dynamic_iota": clauses(dim="iota_dimension"),
    "dynamic_slice": clauses(sizes="slice_sizes"),
    "fft": clauses(type="fft_type", length="fft_length"),
    "get_dimension_size": clauses(dim="dimension"),
    "get_tuple_element": clauses("index"),
    "iota": clauses(dim="iota_dimension"),
    "optimization_barrier": pairwise,
    "pad": clauses(low="edge_padding_low", high="edge_padding_high", interior="interior_padding"),
    "reduce": reduce,
    "reduce_precision": reduce_precision,
    "return": custom.terminator,
    "reverse": clauses(dims="dimensions"),
    "rng": clauses(distribution="rng_distribution"),
    "rng_bit_generator": clauses(algorithm="rng_algorithm"),
    "set_dimension_size": clauses(dim="dimension"),
    "slice": slice_,
    "transpose": clauses(dims="permutation"),
    "tuple": result_type_only,
    "while": while_,
}
# An op that has a rule and is not here is `plain`.
SYNTAX = {f"stablehlo.{name}": syntax for name, syntax in STABLEHLO.items()} | {"chlo.scan": scan}
