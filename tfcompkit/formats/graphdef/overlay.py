"""A program's overlay in a GraphDef. An op's own facts are an attribute of its node, as in MLIR.

A GraphDef has no attributes of its own, so the rest is an attribute of an empty function that nothing calls.
"""

import json
from collections import Counter
from typing import Any, NamedTuple

from tfcompkit.formats import overlay
from tfcompkit.formats.graphdef import schema
from tfcompkit.formats.graphdef.signatures import OUTPUT_TYPES
from tfcompkit.ir import registry, syntax
from tfcompkit.ir.arrays import where
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.facts import Facts
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op

HOLDER = "tfcompkit_overlay"
MAIN = "_tfcompkit_main"  # on the holder


def on_nodes(program: Program) -> Program:
    """With the attributes that its nodes are to have. An op of the user's own also says what it gives."""
    own = [op_type for op_type in program.facts.by_type if registry.signature(op_type) is None]
    changes = {}
    for op in where(program.structure.is_a(*own)).tolist():
        elements = [syntax.element_of(value.type) for value in Op(program, op).results]
        changes[op] = {OUTPUT_TYPES: f"[{', '.join(elements)}]"}
    return overlay.with_texts(overlay.on_ops(program), changes)


class Main(NamedTuple):
    """What decides answers about a main graph, and its nodes cannot say. By default, what they imply holds."""

    targets: list[str] | None = None  # the nodes that must run, if there is no _Retval to wait for them
    is_open: bool = False  # any node may yet be fetched, although there are _Retval nodes
    signature: str = ""


def add_holder(graph_def: Any, program: Program, main: Main) -> None:
    parts = {overlay.OVERLAY: overlay.of_module(program), MAIN: main._asdict()}
    if parts[overlay.OVERLAY] or main != Main():
        attributes = [{"key": key, "value": {"s": json.dumps(part).encode()}} for key, part in parts.items()]
        graph_def.library.function.add(signature={"name": HOLDER}, attr=attributes)


def is_holder(function: Any) -> bool:
    return function.signature.name == HOLDER and overlay.OVERLAY in schema.as_dict(function.attr)


def _main(saved: dict[str, Any]) -> Main:
    match saved:
        case {"targets": None | list() as targets, "is_open": bool(is_open), "signature": str(signature)}:
            return Main(targets, is_open, signature)
    raise InputError(f"expected {MAIN} to have {', '.join(Main._fields)}")


def held(graph_def: Any, file: str) -> tuple[Facts, Main]:
    """What the holder says, if there is one."""
    holder = next(filter(is_holder, graph_def.library.function), None)
    if holder is None:
        return Facts(), Main()
    attributes = schema.as_dict(holder.attr)
    try:
        facts = overlay.with_module_part(Facts(), overlay.parsed(attributes[overlay.OVERLAY].s))
        return facts, _main(overlay.parsed(attributes[MAIN].s)) if MAIN in attributes else Main()
    except InputError as error:
        raise InputError(f"the function {HOLDER}: {overlay.damaged(error.message)}", file) from None


def changed_ops(program: Program) -> list[Op]:
    """Those whose facts were changed, one by one or by their type."""
    by_type = where(program.structure.is_a(*program.facts.by_type)).tolist()
    return [Op(program, op) for op in sorted({*overlay.of_ops(program), *by_type})]


def refuse_lost_facts(program: Program, imported: Program) -> None:
    """Some ops get no node, or come back from it as another type of op."""

    def census(of: Program) -> Counter[object]:
        return Counter((op.type, op.facts) for op in changed_ops(of))

    lost = census(program) - census(imported)
    gained = census(imported) - census(program)
    for version, differing in ((program, lost), (imported, gained)):
        for op in changed_ops(version):
            if differing[op.type, op.facts]:
                problem = f"a GraphDef cannot hold the facts of {op} ({op.type}), which has no node of its own type"
                raise InputError(f"{problem}: save the program as MLIR", program.file)
