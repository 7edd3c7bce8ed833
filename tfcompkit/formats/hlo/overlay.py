"""An HLO program's overlay in its text, as one frontend attribute of each module's header.

It does not stand on the instructions, since XLA compares the frontend attributes of those.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from tfcompkit.formats import overlay
from tfcompkit.formats.overlay import OVERLAY
from tfcompkit.ir.arrays import row
from tfcompkit.ir.edits import P
from tfcompkit.ir.errors import InputError, did_you_mean, one_of
from tfcompkit.ir.facts import LANDMARKS, Facts
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import text
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op

KEY = "frontend_attributes"


def _modules(program: Program) -> list[int]:
    return program.structure.parent[hlo.entries(program)].tolist()


def _addresses(program: Program, module: int, name: Callable[[Program, int], str]) -> dict[str, int]:
    """The row of each computation by its name, and of each instruction by `name@computation`."""
    found = {}
    for computation in row(program.structure.children, module).tolist():
        home = name(program, computation)
        found[home] = computation
        found |= {f"{name(program, op)}@{home}": op for op in hlo.members(program, computation)}
    return found


def embedded(program: Program, name: Callable[[Program, int], str]) -> Program:
    """With the overlay in the headers, for the writer. `name` gives what that calls an instruction or a computation."""
    of_ops = overlay.of_ops(program)
    changes = {}
    for module in _modules(program):
        saved = overlay.of_module(program)
        addresses = _addresses(program, module, name) if of_ops else {}
        if ops := {address: of_ops.pop(op) for address, op in addresses.items() if op in of_ops}:
            saved["ops"] = ops
        if saved:
            others = hlo.texts(program, module).get(KEY, "{}")[1:-1].strip()
            entries = filter(None, (others, f"{OVERLAY}={json.dumps(saved)}"))
            changes[module] = {KEY: "{" + ",".join(entries) + "}"}
    for op in of_ops:
        raise InputError(f"HLO cannot hold the facts of {Op(program, op)}: expected them on an instruction")
    return overlay.with_texts(program, changes)


def _saved(header: Mapping[str, str]) -> dict[str, Any]:
    if OVERLAY not in header.get(KEY, ""):
        return {}
    if (entries := text.entries(header[KEY])) is None:
        raise InputError(f"expected {KEY} as {{name=value,...}}")
    written = entries.get(OVERLAY, "{}")
    saved = overlay.parsed(text.unquote(written) if written.startswith('"') else written)
    for part in saved:
        one_of(part, ("landmarks", "ops"), "a part of them")
    return saved


def saved_landmark(header: Mapping[str, str]) -> str | None:
    """The reader must know this before it comes to the first transfer."""
    landmarks = overlay.as_object(_saved(header).get("landmarks", {}), "the landmarks")
    for name, when in landmarks.items():
        one_of(name, ["tokens"], "a landmark of HLO")
        one_of(when, LANDMARKS["tokens"], "a setting of the tokens landmark")
    return landmarks.get("tokens")


def _with_ops(facts: Facts, program: Program, module: int) -> Facts:
    ops = overlay.as_object(_saved(hlo.texts(program, module)).get("ops", {}), "the instructions")
    addresses = _addresses(program, module, hlo.written_name) if ops else {}
    for address, changes in ops.items():
        if address not in addresses:
            raise InputError(f"{address} is not in this module.{did_you_mean(address, list(addresses)[:20_000])}")
        op = Op(program, addresses[address])
        for fact in overlay.as_object(changes, f"the facts of {address}"):
            one_of(fact, ["must_execute"], "a fact of an HLO instruction")
        facts = overlay.with_changes(facts, op.identity, op.type, changes)
    return facts


def extracted(program: P) -> P:
    """The inverse of `embedded`, but for the landmark, which the reader has taken."""
    facts = program.facts
    changes: dict[int, dict[str, str | None]] = {}
    for module in _modules(program):
        if OVERLAY not in hlo.texts(program, module).get(KEY, ""):
            continue
        try:
            facts = _with_ops(facts, program, module)
        except InputError as error:
            raise Op(program, module).error(f"{OVERLAY}: {overlay.damaged(error.message)}") from None
        others = [f"{key}={item}" for key, item in hlo.frontend_attributes(program, module).items() if key != OVERLAY]
        changes[module] = {KEY: "{" + ",".join(others) + "}" if others else None}
    return replace(overlay.with_texts(program, changes), facts=facts) if changes else program
