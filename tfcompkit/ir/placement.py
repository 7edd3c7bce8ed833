"""Device names, and the devices of ops, arguments and results."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from tfcompkit.ir import edits, lookup, queries, syntax
from tfcompkit.ir.arrays import row, where
from tfcompkit.ir.errors import InputError, Source
from tfcompkit.ir.op_types import FUNCTION
from tfcompkit.ir.views import Value, thing_at

if TYPE_CHECKING:
    from tfcompkit.ir.program import Program

NAME = r"[A-Za-z]\w*+|\*"
NUMBER = r"(?:\d++|\*)"
PART = re.compile(
    rf"/job:(?P<job>{NAME})|/(?:replica|task):{NUMBER}|/device:(?P<type>{NAME})(?::{NUMBER})?"
    rf"|/(?P<old>cpu|gpu|CPU|GPU):{NUMBER}",
    re.ASCII,
)
SHORT_PART = re.compile(rf"^(cpu|gpu|tpu)(:{NUMBER})?$", re.ASCII | re.IGNORECASE)


def device_parts(device: str) -> dict[str, str] | None:
    """The "job" and the "type" that a device's name gives, or None if TensorFlow cannot read it."""
    parts = dict[str, str]()
    at = 0
    while at < len(device):
        if not (found := PART.match(device, at)):
            return None
        given = {"job": found["job"], "type": found["type"] or (found["old"] or "").upper()}
        parts |= {key: value for key, value in given.items() if value}
        at = found.end()
    return parts


def long_name(device: str) -> str:
    """What `tf.device` makes of a spelling that only it takes, such as "CPU:1". Any other name stays as it is."""
    if device_parts(device) is not None:
        return device
    parts = [SHORT_PART.sub(_long_part, part) for part in device.split("/") if part]
    name = "".join(f"/{part}" for part in parts)
    return device if device_parts(name) is None else name


def _long_part(found: re.Match[str]) -> str:
    return f"device:{found[1].upper()}{found[2] or ':*'}"


def short_name(device: str) -> str:
    """Such as "TPU:0", or "worker/1/TPU:0" for a task of a job other than the local one."""
    local = device.removeprefix("/job:localhost/replica:0/task:0").replace("/replica:0", "")
    return re.sub(r"/(?:job|task|device):", "/", local).removeprefix("/") if device_parts(device) else device


def argument_devices(program: Program) -> dict[int, str]:
    """By value, for the arguments that have one."""
    structure = program.structure
    functions = where(structure.is_a(FUNCTION))
    numbers, texts = queries.attribute_numbers(program, functions, "arg_attrs")
    found = {}
    for function, number in zip(functions.tolist(), numbers.tolist()):
        if number < 0 or not re.search("tf.device|#", texts[number]) or structure.body(function) < 0:
            continue
        arguments = row(structure.arguments, structure.body(function)).tolist()
        for value, notes in zip(arguments, queries.argument_attributes(program, function)):
            device = notes.get("tf.device")
            if device and type(device) is str:
                found[value] = device
    return found


def with_notes(program: Program, function: int, key: str, devices: Mapping[int, str | None]) -> int:
    """The function's attributes with these devices, by place, in its "arg_attrs" or "res_attrs"."""
    lineage = program.structure.lineage
    old = lineage.attributes[program.attribute_sets[function]]
    notes = syntax.item_texts(old.texts.get(key, "[]"), lineage.aliases)
    inputs, outputs = queries.signature(program, function)
    notes += ["{}"] * (len(outputs if key == "res_attrs" else inputs) - len(notes))
    for place, device in devices.items():
        written = lineage.aliases.get(notes[place], notes[place])
        entries = syntax.Cursor(Source(key, written), lineage.aliases).entries() if written[0] == "{" else {}
        entries.pop("tf.device", None)
        notes[place] = syntax.dictionary(entries | ({"tf.device": syntax.quote(device)} if device else {}))
    return lineage.add_attributes(old._replace(texts={**old.texts, key: f"[{', '.join(notes)}]"}))


def with_device(program: Program, target: object, device: str | None) -> Program:
    if not isinstance(device, str | None):
        raise InputError(f"{device!r} is not a device: expected a name such as '/device:TPU:0', or None")
    device = device and long_name(device)
    structure = program.structure
    node = lookup.node_number(program, target, program.graph.entry)
    if node >= len(structure):
        argument = Value(program, node - len(structure))
        block = int(structure.home[argument.index])
        function = int(structure.owner[block])
        if structure.type_of(function) != FUNCTION or structure.body(function) != block:
            raise InputError(f"{argument} cannot have a device: expected an op, or an argument of a function")
        attributes = program.attribute_sets.copy()
        attributes[function] = with_notes(program, function, "arg_attrs", {argument.position: device})
        return replace(program, attribute_sets=attributes)
    return _on_both_halves(program, node, {"device": device or None})


def with_colocation(program: Program, op: object, others: Sequence[object]) -> Program:
    things = [thing_at(program, lookup.node_number(program, other, program.graph.entry)) for other in others]
    classes = [f"loc:@{thing.node.removesuffix(':sink')}" for thing in things]
    return _on_both_halves(program, lookup.op_row(program, op), {"_class": classes or None})


def _on_both_halves(program: Program, op: int, attributes: Mapping[str, object]) -> Program:
    """Only a NextIteration has two."""
    partner = int(program.graph.partner[op])
    for half in [op] if partner < 0 else [op, partner]:
        program = edits.with_attributes(program, half, attributes)
    return program
