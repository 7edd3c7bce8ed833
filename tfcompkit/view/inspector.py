"""What the workbench says about the selection, and the text that it shows beside the graph."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfcompkit.explain.why import Why, listed
from tfcompkit.formats.text import first_line, listing
from tfcompkit.ir import edits, queries
from tfcompkit.ir.kernel import row
from tfcompkit.ir.op_types import MODULE, SCAFFOLDING
from tfcompkit.ir.program import Program
from tfcompkit.ir.syntax import CONTROL
from tfcompkit.ir.views import Op, Value, op_at
from tfcompkit.systems.effects.aliases import aliases
from tfcompkit.view import editing
from tfcompkit.view.editing import Control, Edit
from tfcompkit.view.hlo import editing as hlo_editing
from tfcompkit.view.hlo import labels
from tfcompkit.view.lens import LEADS, Lens, Results, results_of
from tfcompkit.view.scene import key_of, plain

WHOLE_TEXT_UP_TO = 4_000  # rows; a larger program shows the text around the selection
LONGEST_LINE = 700
Selection = Sequence[Op | Value]


def whys(selection: Selection, results: Results) -> list[tuple[str, Why]]:
    if not selection or any(thing.function in (thing, None) for thing in selection):
        return []
    return [(lens.title, why) for lens, result in results if (why := lens.why(result, selection))]


def _instructions(selection: Selection) -> list[Op]:
    return [Op(thing.program, thing.index) for thing in selection]


def op_types(program: Program) -> list[dict[str, str]]:
    return hlo_editing.op_types() if program.dialect == "hlo" else editing.op_types(program)


def add_op(program: Program, op_type: str, selection: Selection) -> list[Edit]:
    if program.dialect == "hlo":
        return hlo_editing.add_op(program, op_type, _instructions(selection))
    return editing.add_op(program, op_type, selection)


def controls(selection: Selection, results: Results) -> dict[str, list[Control]]:
    if selection and selection[0].program.dialect == "hlo":
        first, *more = _instructions(selection)
        if more:
            return {"buttons": hlo_editing.pair_buttons(first, more[0])}
        return hlo_editing.controls(first, [control for lens, _ in results for control in lens.controls(first)])
    if len(selection) == 2:
        return {"buttons": editing.pair_buttons(*selection)}
    if not selection:
        return {}
    if not isinstance(op := selection[0], Op):
        return {"quick": [control for lens, _ in results for control in lens.argument_controls(op)]}
    traits = [control for lens, _ in reversed(results) for control in lens.controls(op) if op.type not in SCAFFOLDING]
    attributes = [
        control for control in editing.attribute_controls(op) if control.id not in {trait.id for trait in traits}
    ]
    quick = [control for control in traits if control.kind in ("switch", "number") or control.id == "device"]
    others = [control for control in traits if control not in quick]
    return {"quick": quick, "traits": others + editing.op_buttons(op), "attributes": attributes}


def link(text: str, *things: Op | Value) -> dict[str, Any]:
    line, made_at = (op.line, op.python_line) if isinstance(op := things[-1], Op) else (None, None)
    place = os.path.basename(made_at) if made_at else f"line {line}" if line else ""
    return {"text": text, "keys": [*map(key_of, things)], "place": place, "python": made_at or ""}


def _callees(op: Op) -> list[dict[str, Any]]:
    """Links that step into the functions which an op runs, at the first thing in each."""
    functions = [Op(op.program, callee) for callee in row(op.program.graph.callees, op.index).tolist() if callee >= 0]
    bodies = [(function, block) for function in functions for block in function.regions[0][:1]]
    return [link(f"Step into {f}", body.arguments[0] if body.arguments else f.walk()[0]) for f, body in bodies]


def section(title: str, summary: str, steps: list[dict[str, Any]], rule: str = "") -> dict[str, Any]:
    return {"title": title, "summary": summary, "steps": steps, "rule": rule}


def _properties(thing: Op | Value) -> list[tuple[str, str]]:
    if isinstance(thing, Value):
        found = [("Type", thing.type)]
        if thing.structure.is_resource[thing.index]:
            found.append(("May be", listed(aliases(thing.program).resources(thing) or ["any resource"])))
        return found
    if thing.program.dialect == "hlo":
        return labels.properties(thing)
    operands = [f"{value.name}: {value.type}" for value in thing.operands[:12] if value.type != CONTROL]
    node = Op(thing.program, thing.structure.node(thing.index))
    waits = listed(value.name[1:] for value in node.operands[:200] if value.type == CONTROL)
    found = [("Operands", "\n".join(operands)), ("Results", "\n".join(value.type for value in thing.results[:12]))]
    return [
        (label, text)
        for label, text in [*found, ("Control inputs", waits), ("Made at", thing.python_line or "")]
        if text
    ]


def _joining(source: Op | Value, target: Op | Value) -> list[tuple[str, str]]:
    """The data edges from one to the other."""
    operands = target.operands if isinstance(target, Op) else []
    return [
        (f"Operand {place}", f"{value.name}: {value.type}")
        for place, value in enumerate(operands[:200])
        if value.type != CONTROL and editing.producer(value) == plain(source)
    ]


def _sections(selection: Selection, results: Results, explained: list[tuple[str, Why]]) -> list[dict[str, Any]]:
    details = {lens.title: lens.details(result, selection) for lens, result in results} if explained else {}
    sections = []
    for title, why in explained:
        steps = [
            *(link(*step) for step in why.steps[:60]),
            *(link(text, *things) | {"place": ""} for text, things in details[title]),
        ]
        sections.append(section(title, why.summary, steps, why.rule))
    return sections


def panel(
    program: Program, selection: Selection, lenses: Sequence[Lens[Any]], explained: list[tuple[str, Why]]
) -> dict[str, Any]:
    results = results_of(lenses, program)
    sections = _sections(selection, results, explained)
    hazards = [
        hazard
        for lens, result in results
        for hazard in lens.warnings(result)
        if not selection or hazard.op in selection
    ]
    heading: dict[str, Any] = {
        "title": " and ".join(thing.name for thing in selection),
        "subtitle": "",
        "properties": [],
    }
    if len(selection) == 2:
        heading["properties"] = _joining(*selection)
    elif selection:
        thing = selection[0]
        subtitle = (
            thing.type.removeprefix("hlo.") + f", line {thing.line}" * bool(thing.line)
            if isinstance(thing, Op)
            else "argument"
        )
        heading |= {"subtitle": subtitle, "properties": _properties(thing)}
        if isinstance(thing, Op) and (callees := _callees(thing)):
            sections.insert(0, section("Calls", "", callees))
        if isinstance(thing, Value):
            users = [Op(program, user) for user in edits.users_of(program.structure, [thing.index]).tolist()]
            steps = [link(user.name, user) for user in users[:60]]
            sections.append(section("Used by", "" if users else "No op uses it.", steps))
    else:
        heading["title"] = repr(program).removeprefix("Program: ")
        for lens, result in results:
            found = lens.leads(result)
            leads = [link(text, *things) for text, things in found[: LEADS - 1]]
            leads += [link("and more", *found[-1][1]) | {"place": ""}] if len(found) == LEADS else []
            sections.append(section(lens.title, repr(result).partition("\n")[0].partition(": ")[2], leads))
    sections += [section(lens.title, f"Not shown: {e.message}.", []) for lens in lenses if (e := lens.refusal(program))]
    groups = {
        group: [{key: value for key, value in control._asdict().items() if key != "edits"} for control in members]
        for group, members in controls(selection, results).items()
    }
    return {
        **heading,
        "sections": sections,
        "warnings": [link(h.message, h.op) for h in hazards[:20]],
        "controls": groups,
    }


def source_lines(program: Program, selection: Selection) -> list[tuple[str, str, int | None]]:
    """Each line's text, what a click on it selects, and the number that it had in the file."""
    structure = program.structure
    if len(structure) <= WHOLE_TEXT_UP_TO:
        return _whole_text(program)
    focus = next((thing.index for thing in selection if isinstance(thing, Op)), structure.first[program.graph.entry])
    node = structure.node(int(focus))
    peers = row(structure.children, structure.parent[node])
    start = max(0, int(np.searchsorted(peers, node)) - 40)
    lines = [
        _line(program, first_line(program, int(structure.wrapped[peer])), peer)
        for peer in peers[start : start + 100].tolist()
    ]
    return [("// The program is large, so this is only the text around the selection.", "", None), *lines]


@queries.per_program
def _whole_text(program: Program) -> list[tuple[str, str, int | None]]:
    return [_line(program, *line) for line in listing(program)]


def _line(program: Program, text: str, op: int) -> tuple[str, str, int | None]:
    text = text if len(text) <= LONGEST_LINE else text[:LONGEST_LINE] + " ..."
    if op < 0:
        return text, "", None
    view = op_at(program, op)
    return text, key_of(view) if view.type != MODULE else "", view.line
