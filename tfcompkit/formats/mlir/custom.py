"""The ops that have a syntax of their own. Each function reads what follows the op's name, and fills the op in."""

import re
from collections.abc import Callable
from typing import NamedTuple

from tfcompkit.formats.mlir.generic import OLD_NAMES, BlockArgument, Form, GenericReader, Parsed
from tfcompkit.formats.mlir.values import A_VALUE_NAME
from tfcompkit.ir import syntax
from tfcompkit.ir.errors import Source, did_you_mean
from tfcompkit.ir.op_types import FETCH, FUNCTION, GRAPH, ISLAND, MODULE, RETURN, SINK, SOURCE, YIELD
from tfcompkit.ir.structure import CONTROL_NUMBER
from tfcompkit.ir.syntax import A_STRING, A_SYMBOL, A_WORD, CONTROL, TOKEN, token

A_COUNT = token(r"\d{1,6}\b")
A_VISIBILITY = token(r"(?:private|public|nested)\b")
WRAPS = token(r"wraps(?![\w$.])")
SHORT_NAMES = OLD_NAMES | {
    "return": RETURN,
    "call": "func.call",
    "constant": "arith.constant",
    "br": "cf.br",
    "cond_br": "cf.cond_br",
}
ARITHMETIC = re.compile(r"arith\.((add|sub|mul)[if]|(div|rem|min|max)[su]i|(div|rem|neg)f|(and|or|xor)i)")
CONVERSION = re.compile(r"arith\.(index_cast|ext[su]i|extf|trunc[if]|[su]itofp|fpto[su]i|bitcast)")
# The types that an executor op takes and gives, where T is the one type that is written.
NODE_TYPES = {
    "tf_executor.Switch": (["T", "tensor<i1>"], ["T", "T"]),
    "tf_executor.Merge": (["T", "T"], ["T", "tensor<i32>"]),
    "tf_executor.Exit": (["T"], ["T"]),
    "tf_executor.LoopCond": (["T"], ["T"]),
    SOURCE: ([], ["T", TOKEN]),
}


def read(r: GenericReader) -> tuple[Form, list[str]]:
    """Read an op whose name has no quotes, and return its form and its operands."""
    word = r.need(A_WORD, "an op")
    if word == ISLAND:
        return island(r)
    op = Parsed(SHORT_NAMES.get(word, word))
    if op.type in SYNTAX:
        SYNTAX[op.type](r, op)
    elif ARITHMETIC.fullmatch(op.type) or CONVERSION.fullmatch(op.type):
        arithmetic(r, op)
    else:
        is_generic = word.startswith(("tf.", "arith."))
        hint = f' Write it as "{word}"(...).' if is_generic else did_you_mean(word, [*SYNTAX, ISLAND])
        r.refuse(r.at - len(word), f"expected an op of TensorFlow's dialects, found '{word}'.{hint}")
    return r.form(op), op.operands


# Modules, functions and their like.


def module(r: GenericReader, op: Parsed) -> None:
    if name := r.take(A_SYMBOL):
        op.properties["sym_name"] = syntax.quote(syntax.symbol_path(name)[0])
    if r.keyword("attributes"):
        op.attributes = r.entries()
    op.regions = [r.region(isolated=True) or [r.draft.block()]]


def function(r: GenericReader, op: Parsed) -> None:
    argument_attributes = []
    result_attributes = []

    def argument() -> BlockArgument:
        name = r.take(A_VALUE_NAME) or ""
        if name:
            r.expect(":", "and the argument's type")
        value_type = r.type()
        argument_attributes.append(r.optional_entries())
        return BlockArgument(name, value_type, r.location())

    def result() -> str:
        value_type = r.type()
        result_attributes.append(r.optional_entries())
        return value_type

    if visibility := r.take(A_VISIBILITY):
        op.properties["sym_visibility"] = f'"{visibility}"'
    symbol = r.need(A_SYMBOL, "the function's name, such as @f")
    op.properties["sym_name"] = syntax.quote(syntax.symbol_path(symbol)[0])
    arguments = r.listed("(", argument)
    results = []
    if r.accept("->"):
        results = r.listed("(", result) if r.peek() == "(" else [r.type()]
    op.properties["function_type"] = syntax.function_type([argument.type for argument in arguments], results)
    for key, dictionaries in (("arg_attrs", argument_attributes), ("res_attrs", result_attributes)):
        if any(dictionaries):
            op.properties[key] = f"[{', '.join(map(syntax.dictionary, dictionaries))}]"
    if r.keyword("attributes"):
        op.attributes = r.entries()
    op.regions = [[]]
    if r.at_brace():
        are_named = all(argument.name for argument in arguments)
        op.regions = [r.region(0, r.block_arguments(arguments) if are_named else None, isolated=True)]


def typed_uses(r: GenericReader, op: Parsed) -> None:
    """`%a, %b : T, U`, or nothing."""
    if uses := r.uses():
        r.expect(":", "and the types of these values")
        start = r.skip()
        types = r.separated(r.type)
        if len(types) != len(uses):
            r.refuse(start, f"there are {len(types)} types here: expected {len(uses)}, one for each value")
        op.operands += uses
        op.operand_types += types


def terminator(r: GenericReader, op: Parsed) -> None:
    op.attributes = r.optional_entries()
    typed_uses(r, op)
    op.attributes |= r.optional_entries()


def call(r: GenericReader, op: Parsed) -> None:
    if op.type == "tf_device.remote_run":
        op.properties["host"] = r.need(A_STRING, "the host's name in quotes")
    op.properties["callee"] = r.need(A_SYMBOL, "a function's name, such as @f")
    op.operands = r.operand_list()
    op.attributes = r.optional_entries()
    r.expect(":", "and the call's type")
    op.operand_types, op.results = r.op_signature()


def constant(r: GenericReader, op: Parsed) -> None:
    op.attributes = r.optional_entries()
    value = op.properties["value"] = r.attribute_text()
    while value in r.aliases:
        value = r.aliases[value]
    if written := re.sub(syntax.STRING, "", value).partition(":")[2]:
        op.results = [syntax.Cursor(Source(r.source.name, written), r.aliases).type()]
    elif value in ("true", "false"):
        op.results = ["i1"]
    else:
        op.results = ["f64" if "." in value else "i64"]


def arithmetic(r: GenericReader, op: Parsed) -> None:
    op.operands = r.uses()
    op.attributes = r.optional_entries()
    r.expect(":", "and the op's type")
    op.results = [r.type()]
    op.operand_types = op.results * len(op.operands)
    if CONVERSION.fullmatch(op.type):
        r.expect("to", "and the result's type")
        op.results = [r.type()]


def branch(r: GenericReader, op: Parsed) -> None:
    def target() -> int:
        op.successors.append(r.successor())
        count = len(op.operands)
        if r.accept("("):
            typed_uses(r, op)
            r.expect(")")
        return len(op.operands) - count

    if op.type == "cf.br":
        target()
    else:
        op.operands = [r.use()]
        op.operand_types = ["i1"]
        r.expect(",")
        op.properties["operandSegmentSizes"] = f"array<i32: 1, {', '.join(map(str, r.separated(target)))}>"
    op.attributes = r.optional_entries()


# The executor dialect.


def graph(r: GenericReader, op: Parsed) -> None:
    op.regions = [r.region(0, range(0), terminator=FETCH)]
    op.results = [value_type for value_type in r.yielded_types() if value_type != CONTROL]
    op.attributes = r.optional_entries()


def island(r: GenericReader) -> tuple[Form, list[str]]:
    """`wraps` is short for an island that holds one op and yields its results. The draft spells that out."""
    controls = r.operand_list() if r.peek() == "(" else []
    if not r.take(WRAPS):
        body = r.region(0, range(0), terminator=YIELD)
        results = [*r.yielded_types(), CONTROL]
        return r.form(Parsed(ISLAND, results=results, regions=[body], attributes=r.optional_entries())), controls
    op, operands = r.generic() or r.fail("an op's name in quotes")
    location = r.location()
    if r.at_brace():
        r.is_repeatable = False
        r.draft.set_attributes(r.draft.size, r.draft.attributes(r.entries()))
    result_types = [*op.results, CONTROL_NUMBER]
    form = Form(op.type, op.attributes, op.operand_types, result_types, op.regions, location, len(controls))
    return form, operands + controls


def node_type(r: GenericReader, op: Parsed, inputs: list[str], results: list[str]) -> None:
    """`: T {attributes}`, where T stands in the given patterns, or a full type in its place."""
    r.expect(":", "and the op's type")
    if r.peek() == "(":
        op.operand_types, op.results = r.op_signature()
    else:
        written = r.type()
        op.operand_types = [written if pattern == "T" else pattern for pattern in inputs]
        op.results = [written if pattern == "T" else pattern for pattern in results]
    op.attributes = r.optional_entries()


def plain_node(r: GenericReader, op: Parsed) -> None:
    op.operands = r.uses()
    inputs, results = NODE_TYPES[op.type]
    node_type(r, op, inputs, [*results, CONTROL])


def switch_n(r: GenericReader, op: Parsed) -> None:
    op.operands = r.uses()
    r.expect("of", "and the number of outputs")
    count = int(r.need(A_COUNT, "the number of outputs"))
    op.properties["num_outs"] = f"{count} : i64"
    if r.peek() == "(":
        op.operands += r.operand_list()
    node_type(r, op, ["T", "tensor<i32>"], ["T"] * count + [CONTROL])


def enter(r: GenericReader, op: Parsed) -> None:
    op.operands = r.uses()
    r.expect("frame", "and the frame's name")
    op.properties["frame_name"] = r.need(A_STRING, "the frame's name in quotes")
    iterations = r.need(A_COUNT, "a number of iterations") if r.keyword("parallel_iterations") else 10
    op.properties["is_constant"] = syntax.encode(r.keyword("constant"))
    op.properties["parallel_iterations"] = f"{iterations} : i64"
    node_type(r, op, ["T"], ["T", CONTROL])


def sink(r: GenericReader, op: Parsed) -> None:
    op.operands = r.listed("[", r.use) + r.uses()
    node_type(r, op, [TOKEN, "T"], [])


def control_trigger(r: GenericReader, op: Parsed) -> None:
    op.operands = r.uses()
    op.attributes = r.optional_entries()
    op.results = [CONTROL]


# The device dialect.


class ReplicateInput(NamedTuple):
    is_packed: bool  # all replicas share one value
    uses: list[str]
    argument: BlockArgument


def replicate(r: GenericReader, op: Parsed) -> None:
    def read_input() -> ReplicateInput:
        is_packed = r.peek() != "["
        uses = [r.use()] if is_packed else r.listed("[", r.use)
        r.expect("as", "and the name that the value has inside")
        return ReplicateInput(is_packed, uses, r.block_argument())

    inputs = r.listed("(", read_input) if r.peek() == "(" else []
    inputs.sort(key=lambda item: item.is_packed)
    start = r.skip()
    op.attributes = r.optional_entries()
    replicas = syntax.decode(op.attributes.get("n", "unit"), r.aliases)
    if type(replicas) is not int or not 1 <= replicas <= 2**16:
        r.refuse(start, "expected the number of replicas here, as in {n = 2 : i32}")
    for item in inputs:
        op.operands += item.uses
        op.operand_types += [item.argument.type] * len(item.uses)
    if not op.attributes.keys() & {"operandSegmentSizes", "operand_segment_sizes"}:
        packed = sum(item.is_packed for item in inputs)
        op.properties["operandSegmentSizes"] = f"array<i32: {len(op.operands) - packed}, {packed}>"
    arguments = r.block_arguments([item.argument for item in inputs])
    op.regions = [r.region(0, arguments, terminator="tf_device.return")]
    op.results = [value_type for value_type in r.yielded_types() for _ in range(replicas)]


def transfer(r: GenericReader, op: Parsed) -> None:
    sends = op.type == "tf_device.send"
    if sends:
        op.operands = [r.use()]
    op.properties["key"] = r.need(A_STRING, "the key in quotes")
    op.properties["dst_host" if sends else "src_host"] = r.need(A_STRING, "the host's name in quotes")
    attributes = r.optional_entries()
    if sends:
        node_type(r, op, ["T"], [])
    else:
        node_type(r, op, [], ["T"])
    op.attributes |= attributes


SYNTAX: dict[str, Callable[[GenericReader, Parsed], None]] = {
    MODULE: module,
    FUNCTION: function,
    GRAPH: graph,
    SINK: sink,
    "arith.constant": constant,
    "tf_executor._SwitchN": switch_n,
    "tf_executor.Enter": enter,
    "tf_executor.ControlTrigger": control_trigger,
    "tf_device.replicate": replicate,
    **dict.fromkeys([RETURN, FETCH, YIELD, "tf_device.return"], terminator),
    **dict.fromkeys(["func.call", "tf_device.remote_run"], call),
    **dict.fromkeys(["cf.br", "cf.cond_br"], branch),
    **dict.fromkeys(NODE_TYPES, plain_node),
    **dict.fromkeys(["tf_device.send", "tf_device.receive"], transfer),
}
