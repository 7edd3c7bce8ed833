"""The ops that have a syntax of their own. Each function reads what follows the op's name."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from tfcompkit.formats.mlir.parts import A_VALUE_NAME, BlockArgument, Parsed, Use
from tfcompkit.ir import syntax
from tfcompkit.ir.errors import Source
from tfcompkit.ir.op_types import FETCH, FUNCTION, GRAPH, ISLAND, MODULE, RETURN, SINK, SOURCE, YIELD
from tfcompkit.ir.syntax import A_STRING, A_SYMBOL, CONTROL, TOKEN, token

if TYPE_CHECKING:
    from tfcompkit.formats.mlir.reader import Reader

A_COUNT, A_VISIBILITY = token(r"\d{1,6}\b"), token(r"(?:private|public|nested)\b")
SHORT_NAMES = {
    "return": RETURN,
    "call": "func.call",
    "constant": "arith.constant",
    "br": "cf.br",
    "cond_br": "cf.cond_br",
}
ARITHMETIC = re.compile(r"arith\.((add|sub|mul)[if]|(div|rem|min|max)[su]i|(div|rem|neg)f|(and|or|xor)i)")
CONVERSION = re.compile(r"arith\.(index_cast|ext[su]i|extf|trunc[if]|[su]itofp|fpto[su]i|bitcast)")


def module(r: Reader, op: Parsed) -> Parsed:
    if name := r.take(A_SYMBOL):
        op.properties["sym_name"] = syntax.quote(syntax.symbol_path(name)[0])
    op.attributes = r.entries() if r.keyword("attributes") else {}
    op.regions = [r.region(isolated=True) or [r.draft.block()]]
    return op


def function(r: Reader, op: Parsed) -> Parsed:
    def argument() -> tuple[BlockArgument, dict[str, str]]:
        name = r.take(A_VALUE_NAME) or ""
        if name:
            r.expect(":", "and the argument's type")
        kind, notes = r.type(), r.optional_entries()
        return BlockArgument(name, kind, r.location()), notes

    if visibility := r.take(A_VISIBILITY):
        op.properties["sym_visibility"] = f'"{visibility}"'
    op.properties["sym_name"] = syntax.quote(syntax.symbol_path(r.need(A_SYMBOL, "the function's name, such as @f"))[0])
    arguments, results = r.listed("(", argument), []
    if r.accept("->"):
        results = r.listed("(", lambda: (r.type(), r.optional_entries())) if r.peek() == "(" else [(r.type(), {})]
    op.properties["function_type"] = syntax.function_type([a.type for a, _ in arguments], [kind for kind, _ in results])
    for key, entries in (("arg_attrs", arguments), ("res_attrs", results)):
        if any(notes for _, notes in entries):
            op.properties[key] = f"[{', '.join(syntax.dictionary(notes) for _, notes in entries)}]"
    op.attributes = r.entries() if r.keyword("attributes") else {}
    op.regions = [[]]
    if r.peek() == "{" and not r.text.startswith("{-#", r.at):
        named = all(argument.name for argument, _ in arguments)
        op.regions = [r.region(0, r.block_arguments([a for a, _ in arguments]) if named else None, isolated=True)]
    return op


def typed_uses(r: Reader, op: Parsed) -> None:
    """`%a, %b : T, U`, or nothing."""
    if uses := r.uses():
        r.expect(":", "and the types of these values")
        start, types = r.skip(), r.separated(r.type)
        if len(types) != len(uses):
            r.refuse(start, f"there are {len(types)} types here: expected {len(uses)}, one for each value")
        op.operands += uses
        op.operand_types += types


def terminator(r: Reader, op: Parsed) -> Parsed:
    op.attributes = r.optional_entries()
    typed_uses(r, op)
    op.attributes |= r.optional_entries()
    return op


def call(r: Reader, op: Parsed) -> Parsed:
    if op.type == "tf_device.remote_run":
        op.properties["host"] = r.need(A_STRING, "the host's name in quotes")
    op.properties["callee"] = r.need(A_SYMBOL, "a function's name, such as @f")
    op.operands = r.listed("(", r.use)
    op.attributes = r.optional_entries()
    r.expect(":", "and the call's type")
    op.operand_types, op.results = r.signature()
    return op


def constant(r: Reader, op: Parsed) -> Parsed:
    op.attributes = r.optional_entries()
    value = op.properties["value"] = r.attribute_text()
    while value in r.aliases:
        value = r.aliases[value]
    written = re.sub(syntax.STRING, "", value).partition(":")[2]
    plain = "i1" if value in ("true", "false") else "f64" if "." in value else "i64"
    op.results = [syntax.Cursor(Source(r.source.name, written), r.aliases).type() if written else plain]
    return op


def arithmetic(r: Reader, op: Parsed) -> Parsed:
    op.operands, op.attributes = r.uses(), r.optional_entries()
    r.expect(":", "and the op's type")
    op.results = [r.type()]
    op.operand_types = [op.results[0]] * len(op.operands)
    if CONVERSION.fullmatch(op.type):
        r.expect("to", "and the result's type")
        op.results = [r.type()]
    return op


def branch(r: Reader, op: Parsed) -> Parsed:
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
        op.operands, op.operand_types = [r.use()], ["i1"]
        r.expect(",")
        op.properties["operandSegmentSizes"] = f"array<i32: 1, {', '.join(map(str, r.separated(target)))}>"
    op.attributes = r.optional_entries()
    return op


def graph(r: Reader, op: Parsed) -> Parsed:
    op.regions = [r.region(0, range(0), ending=FETCH)]
    op.results = [kind for kind in r.last_operand_types() if kind != CONTROL]
    op.attributes = r.optional_entries()
    return op


def island(r: Reader, op: Parsed) -> Parsed:
    op.operands = r.listed("(", r.use) if r.peek() == "(" else []
    if r.keyword("wraps"):
        start, block, inner = r.skip(), r.draft.block(), r.generic()
        results = r.add(inner, block, start)
        r.draft.op(YIELD, block, results, location=inner.location, offset=start)
        op.regions, op.results, op.location = [[block]], [*inner.results, CONTROL], inner.location
    else:
        op.regions = [r.region(0, range(0), ending=YIELD)]
        op.results = [*r.last_operand_types(), CONTROL]
    op.attributes = r.optional_entries()
    return op


def node_type(r: Reader, op: Parsed, inputs: list[str], results: list[str]) -> Parsed:
    """`: T {attributes}`, where T stands in the given patterns, or a full type in its place."""
    r.expect(":", "and the op's type")
    if r.peek() == "(":
        op.operand_types, op.results = r.signature()
    else:
        kind = r.type()
        op.operand_types = [kind if pattern == "T" else pattern for pattern in inputs]
        op.results = [kind if pattern == "T" else pattern for pattern in results]
    op.attributes = r.optional_entries()
    return op


def plain_node(r: Reader, op: Parsed) -> Parsed:
    op.operands = r.uses()
    inputs, results = {
        "Switch": (["T", "tensor<i1>"], ["T", "T"]),
        "Merge": (["T", "T"], ["T", "tensor<i32>"]),
        "NextIteration.Source": ([], ["T", TOKEN]),
    }.get(op.type.partition(".")[2], (["T"], ["T"]))
    return node_type(r, op, inputs, [*results, CONTROL])


def switch_n(r: Reader, op: Parsed) -> Parsed:
    op.operands = r.uses()
    r.expect("of", "and the number of outputs")
    count = int(r.need(A_COUNT, "the number of outputs"))
    op.properties["num_outs"] = f"{count} : i64"
    op.operands += r.listed("(", r.use) if r.peek() == "(" else []
    return node_type(r, op, ["T", "tensor<i32>"], ["T"] * count + [CONTROL])


def enter(r: Reader, op: Parsed) -> Parsed:
    op.operands = r.uses()
    r.expect("frame", "and the frame's name")
    op.properties["frame_name"] = r.need(A_STRING, "the frame's name in quotes")
    iterations = r.need(A_COUNT, "a number of iterations") if r.keyword("parallel_iterations") else 10
    op.properties |= {"is_constant": syntax.encode(r.keyword("constant")), "parallel_iterations": f"{iterations} : i64"}
    return node_type(r, op, ["T"], ["T", CONTROL])


def sink(r: Reader, op: Parsed) -> Parsed:
    op.operands = r.listed("[", r.use) + r.uses()
    return node_type(r, op, [TOKEN, "T"], [])


def control_trigger(r: Reader, op: Parsed) -> Parsed:
    op.operands, op.attributes, op.results = r.uses(), r.optional_entries(), [CONTROL]
    return op


def replicate(r: Reader, op: Parsed) -> Parsed:
    def entry() -> tuple[bool, list[Use], BlockArgument]:
        packed = r.peek() != "["
        uses = [r.use()] if packed else r.listed("[", r.use)
        r.expect("as", "and the name that the value has inside")
        return packed, uses, r.block_argument()

    entries = sorted(r.listed("(", entry) if r.peek() == "(" else [], key=lambda entry: entry[0])
    start, op.attributes = r.skip(), r.optional_entries()
    replicas = syntax.decode(op.attributes.get("n", "unit"), r.aliases)
    if type(replicas) is not int or not 1 <= replicas <= 2**16:
        r.refuse(start, "expected the number of replicas here, as in {n = 2 : i32}")
    op.operands = [use for _, uses, _ in entries for use in uses]
    op.operand_types = [argument.type for _, uses, argument in entries for _ in uses]
    packed_count = sum(packed for packed, _, _ in entries)
    if not op.attributes.keys() & {"operandSegmentSizes", "operand_segment_sizes"}:
        op.properties["operandSegmentSizes"] = f"array<i32: {len(op.operands) - packed_count}, {packed_count}>"
    op.regions = [r.region(0, r.block_arguments([argument for *_, argument in entries]), ending="tf_device.return")]
    op.results = [kind for kind in r.last_operand_types() for _ in range(replicas)]
    return op


def transfer(r: Reader, op: Parsed) -> Parsed:
    sends = op.type == "tf_device.send"
    op.operands = [r.use()] if sends else []
    op.properties["key"] = r.need(A_STRING, "the key in quotes")
    op.properties["dst_host" if sends else "src_host"] = r.need(A_STRING, "the host's name in quotes")
    attributes = r.optional_entries()
    node_type(r, op, ["T"] * sends, ["T"] * (not sends)).attributes.update(attributes)
    return op


SYNTAX: dict[str, Callable[[Reader, Parsed], Parsed]] = {
    MODULE: module,
    FUNCTION: function,
    GRAPH: graph,
    ISLAND: island,
    SINK: sink,
    "arith.constant": constant,
    "tf_executor._SwitchN": switch_n,
    "tf_executor.Enter": enter,
    "tf_executor.ControlTrigger": control_trigger,
    "tf_device.replicate": replicate,
    **dict.fromkeys([RETURN, FETCH, YIELD, "tf_device.return"], terminator),
    **dict.fromkeys(["func.call", "tf_device.remote_run"], call),
    **dict.fromkeys(["cf.br", "cf.cond_br"], branch),
    **dict.fromkeys([SOURCE, *(f"tf_executor.{name}" for name in ("Switch", "Merge", "Exit", "LoopCond"))], plain_node),
    **dict.fromkeys(["tf_device.send", "tf_device.receive"], transfer),
}


def syntax_of(op_type: str) -> Callable[[Reader, Parsed], Parsed] | None:
    return arithmetic if ARITHMETIC.fullmatch(op_type) or CONVERSION.fullmatch(op_type) else SYNTAX.get(op_type)
