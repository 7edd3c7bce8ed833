"""A program's overlay in a file: its landmarks, resource kinds, op types and changed facts.

They are JSON, in string attributes that TensorFlow passes over. An op's own facts stand on that op, so they follow it
when the text is edited, and the rest stands on the module. A reader takes these attributes off again.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tfcompkit.ir import queries, registry
from tfcompkit.ir.arrays import where
from tfcompkit.ir.edits import P
from tfcompkit.ir.errors import InputError, one_of
from tfcompkit.ir.facts import Facts
from tfcompkit.ir.op_types import MODULE
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op

OVERLAY = "_tfcompkit_overlay"
ON_MODULE = f"tf.{OVERLAY}"  # MLIR wants a dialect's prefix on a module's attributes
ON_OP = "_tfcompkit_facts"
# Each fact that can be changed, and what JSON may give for it.
FACT_TYPES: dict[str, Any] = {
    "effects": list | None,
    "must_execute": bool,
    "instance": str,
    "handle": str | None,
    "const_inputs": list,
    "metadata": bool,
}


def _plain(changes: Mapping[str, Any]) -> dict[str, Any]:
    """As `with_facts` takes them."""

    def plain(name: str, value: Any) -> Any:
        if isinstance(value, tuple):
            return [*map(str, value)]
        return bool(value) if FACT_TYPES[name] is bool else value

    return {name: plain(name, value) for name, value in changes.items() if name in FACT_TYPES}


def of_ops(program: Program) -> dict[int, dict[str, Any]]:
    """By row, the changes to single ops that are still in the program."""
    rows = program.structure.row_of_id
    changed = {int(rows[op_id]): _plain(changes) for op_id, changes in program.facts.by_op.items()}
    return {op: changed[op] for op in sorted(changed) if op >= 0 and changed[op]}


def of_module(program: Program) -> dict[str, Any]:
    """All the rest."""
    facts = program.facts
    parts = {
        "landmarks": dict(facts.landmarks),
        "kinds": {name: {"lone": kind.lone} for name, kind in facts.kinds.items()},
        "types": {op_type: _plain(changes) for op_type, changes in facts.by_type.items()},
    }
    return {name: part for name, part in parts.items() if part}


def damaged(problem: str) -> str:
    return f"the saved facts and landmarks are damaged: {problem}"


def as_object(value: object, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"expected a JSON object for {what}")
    return value


def parsed(text: object) -> dict[str, Any]:
    if not isinstance(text, str | bytes):
        raise InputError("expected a string that holds JSON")
    try:
        return as_object(json.loads(text), "the whole")
    except (ValueError, RecursionError) as error:
        raise InputError(f"expected a JSON object: {error}") from None


def with_changes(facts: Facts, target: str | int, op_type: str, changes: object) -> Facts:
    """Lay what a file says of an op type, or of the op with this id, over the facts."""
    given = as_object(changes, f"the facts of {op_type}")
    for name, value in given.items():
        one_of(name, FACT_TYPES, "a fact")
        if not isinstance(value, FACT_TYPES[name]):
            raise InputError(f"{json.dumps(value)[:60]} cannot be the value of {name}")
    return registry.with_facts(facts, target, op_type, given)


def with_module_part(facts: Facts, saved: Mapping[str, Any]) -> Facts:
    """The inverse of `of_module`."""
    for name in saved:
        one_of(name, ("landmarks", "kinds", "types"), "a part of them")
    for name, when in as_object(saved.get("landmarks", {}), "the landmarks").items():
        facts = facts.with_landmark(name, when)
    for name, kind in as_object(saved.get("kinds", {}), "the resource kinds").items():
        one_of(kind, ({"lone": False}, {"lone": True}), "a resource kind")
        facts = facts.with_kind(name, kind["lone"])
    for op_type, changes in as_object(saved.get("types", {}), "the op types").items():
        facts = with_changes(facts, op_type, op_type, changes)
    return facts


def with_texts(program: P, changes: Mapping[int, Mapping[str, str | None]]) -> P:
    """Set the text of attributes, by row and key. None removes one."""
    if not changes:
        return program
    lineage = program.structure.lineage
    attributes = program.attribute_sets.copy()
    for op, given in changes.items():
        old = lineage.attributes[attributes[op]]
        texts = {key: text for key, text in {**old.texts, **given}.items() if text is not None}
        attributes[op] = lineage.add_attributes(old._replace(texts=texts))
    return replace(program, attribute_sets=attributes)


def _quoted(data: Mapping[str, Any]) -> str:
    """JSON is printable ASCII, and of that MLIR escapes just what JSON does."""
    return json.dumps(json.dumps(data))


def on_ops(program: Program) -> Program:
    """With the facts of single ops as attributes."""
    changes = {}
    for op, facts in of_ops(program).items():
        key = f"tf.{ON_OP}" if program.structure.type_of(op) == MODULE else ON_OP
        changes[op] = {key: _quoted(facts)}
    return with_texts(program, changes)


def embedded(program: Program) -> Program:
    """A TensorFlow program with its whole overlay as attributes, for a writer."""
    marked = on_ops(program)
    rest = of_module(program)
    return with_texts(marked, {program.module.index: {ON_MODULE: _quoted(rest)}}) if rest else marked


def extracted(program: Program) -> Program:
    """The inverse of `embedded`. What the attributes say is laid over the facts that the program has."""
    facts = program.facts
    removed: dict[int, dict[str, str | None]] = {}
    for key in (ON_MODULE, ON_OP, f"tf.{ON_OP}"):
        for op in (Op(program, row) for row in where(queries.has_attribute(program, key)).tolist()):
            try:
                facts = _with_attribute(facts, op, key)
            except InputError as error:
                raise _error_at(op, key, damaged(error.message)) from None
            removed.setdefault(op.index, {})[key] = None
    return replace(with_texts(program, removed), facts=facts) if removed else program


def _with_attribute(facts: Facts, op: Op, key: str) -> Facts:
    saved = parsed(queries.attribute(op.program, op.index, key))
    if key != ON_MODULE:
        return with_changes(facts, op.identity, op.type, saved)
    if op.parent:
        raise InputError("they hold for a whole file: expected them on its outermost module, or // ----- between two")
    return with_module_part(facts, saved)


def _error_at(op: Op, key: str, message: str) -> InputError:
    error = op.error(f"{key}: {message}")
    error.file = op.program.file
    return error
