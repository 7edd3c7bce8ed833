"""A program's overlay in a GraphDef. An op's own facts are an attribute of its node, as in MLIR.

A GraphDef has no attributes of its own, so the rest is an attribute of an empty function that nothing calls.
"""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from tfcompkit.formats import overlay
from tfcompkit.formats.graphdef import schema
from tfcompkit.formats.graphdef.signatures import OUTPUT_TYPES
from tfcompkit.ir import queries, registry, syntax
from tfcompkit.ir.arrays import where
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.facts import Facts
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import RESOURCE_ID
from tfcompkit.ir.views import Op

HOLDER = "tfcompkit_overlay"
MAIN = "_tfcompkit_main"  # on the holder
OPS = "_tfcompkit_ops"  # on the holder: the OpDefs that a meta graph had for ops that TensorFlow lacks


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
    signature: str = ""  # the one that was chosen
    feeds: Mapping[str, str] = {}  # "node:1", by the name that the user knows
    fetches: Mapping[str, str] = {}
    resource_ids: Mapping[str, int] = {}  # by node: arguments with the same number are one resource
    must_compile: bool = False
    signatures: Mapping[str, dict[str, dict[str, str]]] = {}  # those to choose from

    def renamed(self, new: Mapping[str, str]) -> "Main":
        """`new` has the tensor that stands for each of some nodes with one output."""

        def moved(tensors: Mapping[str, str]) -> dict[str, str]:
            return {name: new.get(tensor.removesuffix(":0"), tensor) for name, tensor in tensors.items()}

        signatures = {name: {**ends, "outputs": moved(ends["outputs"])} for name, ends in self.signatures.items()}
        return self._replace(fetches=moved(self.fetches), signatures=signatures)


def _entry(key: str, part: object) -> dict[str, Any]:
    return {"key": key, "value": {"s": json.dumps(part).encode()}}


def add_holder(graph_def: Any, program: Program, main: Main) -> None:
    of_module = overlay.of_module(program)
    if of_module or main != Main():
        attributes = [_entry(overlay.OVERLAY, of_module), _entry(MAIN, main._asdict())]
        graph_def.library.function.add(signature={"name": HOLDER}, attr=attributes)


def update_holder(graph_def: Any, main: Main, op_definitions: Iterable[Any]) -> None:
    """A holder that is there keeps its facts."""
    holder = _holder(graph_def) or graph_def.library.function.add(signature={"name": HOLDER})
    facts = [entry for entry in holder.attr if entry.key == overlay.OVERLAY] or [_entry(overlay.OVERLAY, {})]
    ops = {"key": OPS, "value": {"list": {"s": [definition.SerializeToString() for definition in op_definitions]}}}
    holder.CopyFrom(type(holder)(signature=holder.signature, attr=[*facts, _entry(MAIN, main._asdict()), ops]))


def _holder(graph_def: Any) -> Any:
    return next(filter(is_holder, graph_def.library.function), None)


def is_holder(function: Any) -> bool:
    return function.signature.name == HOLDER and overlay.OVERLAY in schema.as_dict(function.attr)


def _is_dict_of(saved: object, kind: type) -> bool:
    return isinstance(saved, dict) and all(type(value) is kind for value in saved.values())


def _is_sound(main: Main) -> bool:
    """Whether each field, as it came from a file, has its type."""
    match main:
        case Main(None | list(), bool(), str(), must_compile=bool()) if _is_dict_of(main.signatures, dict):
            sides = [ends.get(side) for ends in main.signatures.values() for side in ("inputs", "outputs")]
            are_tensors = all(_is_dict_of(tensors, str) for tensors in (main.feeds, main.fetches, *sides))
            return are_tensors and _is_dict_of(main.resource_ids, int)
    return False


def _main(saved: dict[str, Any]) -> Main:
    """All but the first three fields may be left out."""
    if {*Main._fields[:3]} <= saved.keys() <= {*Main._fields} and _is_sound(Main(**saved)):
        return Main(**saved)
    raise InputError(f"expected {MAIN} to have {', '.join(Main._fields)}")


def held_ops(graph_def: Any, file: str) -> dict[str, Any]:
    """The holder's OpDefs, by name."""
    holder = _holder(graph_def)
    saved = schema.as_dict(holder.attr).get(OPS) if holder else None
    definitions = [schema.decoded("OpDef", data) for data in saved.list.s] if saved else []
    if None in definitions:
        raise InputError(f"the function {HOLDER}: {overlay.damaged(f'expected OpDefs in {OPS}')}", file)
    return {definition.name: definition for definition in definitions if definition}


def held(graph_def: Any, file: str) -> tuple[Facts, Main]:
    """What the holder says, if there is one."""
    holder = _holder(graph_def)
    if holder is None:
        return Facts(), Main()
    attributes = schema.as_dict(holder.attr)
    try:
        facts = overlay.with_module_part(Facts(), overlay.parsed(attributes[overlay.OVERLAY].s))
        return facts, _main(overlay.parsed(attributes[MAIN].s)) if MAIN in attributes else Main()
    except InputError as error:
        raise InputError(f"the function {HOLDER}: {overlay.damaged(error.message)}", file) from None


def with_resource_ids(program: Program, ids: Mapping[str, int]) -> Program:
    """On the arguments of an imported main graph."""
    if not ids:
        return program
    main = program.graph.entry
    arguments = Op(program, main).regions[0][0].arguments
    notes = [
        {**entry, RESOURCE_ID: ids[value.node]} if value.node in ids else entry
        for value, entry in zip(arguments, queries.argument_attributes(program, main))
    ]
    return overlay.with_texts(program, {main: {"arg_attrs": syntax.encode(notes)}})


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
