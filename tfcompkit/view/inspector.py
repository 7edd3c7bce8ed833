"""What the workbench says about the selection, and the text that it shows beside the graph."""

import os
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfcompkit.explain.result import Result
from tfcompkit.explain.why import Why, listed
from tfcompkit.formats.stablehlo import original
from tfcompkit.formats.text import first_line, listing
from tfcompkit.ir import edits, queries
from tfcompkit.ir.arrays import row
from tfcompkit.ir.op_types import MODULE, SCAFFOLDING
from tfcompkit.ir.program import Program
from tfcompkit.ir.syntax import CONTROL
from tfcompkit.ir.views import Op, Value, op_at
from tfcompkit.systems.effects.aliases_result import aliases
from tfcompkit.systems.shapes.known import shape_text
from tfcompkit.view import editing
from tfcompkit.view.analyses import Analysis, refusal, results_of, title_of
from tfcompkit.view.controls import fact_controls
from tfcompkit.view.edit import Control, Edit
from tfcompkit.view.hlo import editing as hlo_editing
from tfcompkit.view.hlo import labels
from tfcompkit.view.opening import first_leads
from tfcompkit.view.scene import key_of, plain

WHOLE_TEXT_UP_TO = 4_000  # rows; a larger program shows the text around the selection
SHAPES_UP_TO = 10_000  # rows; in a larger program a click would wait for them
LONGEST_LINE = 700
ONLY_A_PART = "// The program is large, so this is only the text around the selection.", "", None
MOST_LEADS = 5
Selection = Sequence[Op | Value]


def whys(selection: Selection, results: Sequence[Result]) -> dict[Result, Why]:
    if not selection or any(thing.function in (thing, None) for thing in selection):
        return {}
    return {result: result.why(*selection) for result in results if result.explains(selection)}


def _instructions(selection: Selection) -> list[Op]:
    return [Op(thing.program, thing.index) for thing in selection]


def op_types(program: Program) -> list[dict[str, str]]:
    return hlo_editing.op_types() if program.dialect == "hlo" else editing.op_types(program)


def add_op(program: Program, op_type: str, selection: Selection) -> list[Edit]:
    if program.dialect == "hlo":
        return hlo_editing.add_op(program, op_type, _instructions(selection))
    return editing.add_op(program, op_type, selection)


def controls(selection: Selection, results: Sequence[Result]) -> dict[str, list[Control]]:
    """By their place on the page."""
    if not selection:
        return {}
    if selection[0].program.dialect == "hlo":
        ops = _instructions(selection)
        if len(ops) == 2:
            return {"buttons": hlo_editing.pair_buttons(*ops)}
        return hlo_editing.controls(ops[0], fact_controls(ops[0], results))
    if len(selection) == 2:
        return {"buttons": editing.pair_buttons(*selection)}
    thing = selection[0]
    if isinstance(thing, Value):
        return {"quick": fact_controls(thing, results)}
    traits = [] if thing.type in SCAFFOLDING else fact_controls(thing, results[::-1])
    taken = {trait.id for trait in traits}
    attributes = [control for control in editing.attribute_controls(thing) if control.id not in taken]
    quick = [control for control in traits if control.kind in ("switch", "number") or control.id == "device"]
    others = [control for control in traits if control not in quick]
    return {"quick": quick, "traits": others + editing.op_buttons(thing), "attributes": attributes}


def entry(text: str, **more: object) -> dict[str, Any]:
    """A line of a section."""
    return {"text": text, "place": "", "python": "", **more}


def link(text: str, *things: Op | Value) -> dict[str, Any]:
    """A line that selects these, and says where the last of them comes from."""
    if not things:
        return entry(text)
    found = entry(text, keys=[*map(key_of, things)])
    last = things[-1]
    if isinstance(last, Op) and last.python_line:
        found |= {"place": os.path.basename(last.python_line), "python": last.python_line}
    elif isinstance(last, Op) and last.line:
        found["place"] = f"line {last.line}"
    return found


def _callees(op: Op) -> list[dict[str, Any]]:
    """Links that step into the functions which an op runs, at the first thing in each."""
    functions = [Op(op.program, callee) for callee in row(op.program.graph.callees, op.index).tolist() if callee >= 0]
    bodies = [(function, block) for function in functions for block in function.regions[0][:1]]
    return [link(f"Step into {f}", body.arguments[0] if body.arguments else f.walk()[0]) for f, body in bodies]


def section(title: str, summary: str, steps: list[dict[str, Any]], rule: str = "") -> dict[str, Any]:
    return {"title": title, "summary": summary, "steps": steps, "rule": rule}


def _typed(value: Value) -> str:
    """Its type, and its inferred shape if that says more."""
    if len(value.structure) > SHAPES_UP_TO or value.shape == value.type.shape or value.shape is None:
        return str(value.type)
    return f"{value.type}, shape {shape_text(value.shape)}"


def _properties(thing: Op | Value) -> list[tuple[str, str]]:
    if isinstance(thing, Value):
        found = [("Type", _typed(thing))]
        if thing.structure.is_resource[thing.index]:
            found.append(("May be", listed(aliases(thing.program).resources(thing) or ["any resource"])))
        return found
    if thing.program.dialect == "hlo":
        return labels.properties(thing)
    operands = [f"{value.name}: {_typed(value)}" for value in thing.operands[:12] if value.type != CONTROL]
    node = Op(thing.program, thing.structure.node(thing.index))
    waits = listed(value.name[1:] for value in node.operands[:200] if value.type == CONTROL)
    found = [("Operands", "\n".join(operands)), ("Results", "\n".join(map(_typed, thing.results[:12])))]
    found += [("Control inputs", waits), ("Made at", thing.python_line or "")]
    return [(label, text) for label, text in found if text]


def _joining(source: Op | Value, target: Op | Value) -> list[tuple[str, str]]:
    """The data edges from one to the other."""
    operands = target.operands if isinstance(target, Op) else []
    return [
        (f"Operand {place}", f"{value.name}: {_typed(value)}")
        for place, value in enumerate(operands[:200])
        if value.type != CONTROL and editing.producer(value) == plain(source)
    ]


def headline(result: object) -> str:
    return repr(result).partition("\n")[0].partition(": ")[2]


def _overview(result: Result) -> dict[str, Any]:
    found = first_leads(result, MOST_LEADS + 1)
    leads = [link(lead.text, *lead.things) for lead in found[:MOST_LEADS]]
    leads += [link("and more", *lead.things) | {"place": ""} for lead in found[MOST_LEADS:]]
    return section(title_of(result), headline(result), leads)


def _explanation(result: Result, why: Why, selection: Selection) -> dict[str, Any]:
    steps = [link(*step) for step in why.steps[:60]]
    steps += [link(detail.text, *detail.things) | {"place": ""} for detail in result.details(selection)]
    return section(title_of(result), why.summary, steps, why.rule)


def _used_by(value: Value) -> dict[str, Any]:
    users = [Op(value.program, user) for user in edits.users_of(value.structure, [value.index])[:60].tolist()]
    return section("Used by", "" if users else "No op uses it.", [link(user.name, user) for user in users])


def plain_panel(title: str, sections: list[dict[str, Any]]) -> dict[str, Any]:
    return {"title": title, "subtitle": "", "properties": [], "sections": sections, "warnings": [], "controls": {}}


def panel(
    program: Program, selection: Selection, analyses: Sequence[Analysis], explained: Mapping[Result, Why]
) -> dict[str, Any]:
    results = results_of(analyses, program)
    sections = [_explanation(result, why, selection) for result, why in explained.items()]
    found = plain_panel(" and ".join(thing.name for thing in selection), sections)
    match selection:
        case []:
            found["title"] = repr(program).removeprefix("Program: ")
            sections += map(_overview, results)
        case [Op() as op]:
            kind = op.type.removeprefix("hlo.")
            found |= {"subtitle": f"{kind}, line {op.line}" if op.line else kind, "properties": _properties(op)}
            if callees := _callees(op):
                sections.insert(0, section("Calls", "", callees))
        case [Value() as value]:
            found |= {"subtitle": "argument", "properties": _properties(value)}
            sections.append(_used_by(value))
        case [source, target]:
            found["properties"] = _joining(source, target)
    for analysis in analyses:
        if error := refusal(analysis, program):
            sections.append(section(title_of(analysis), f"Not shown: {error.message}.", []))
    hazards = [hazard for result in results if not result.lists_warnings for hazard in result.warnings]
    hazards = [hazard for hazard in hazards if not selection or hazard.op in selection]
    found["warnings"] = [link(hazard.message, hazard.op) for hazard in hazards[:20]]
    for group, members in controls(selection, results).items():
        found["controls"][group] = [control.to_dict() for control in members]
    return found


def source_lines(program: Program, selection: Selection) -> list[tuple[str, str, int | None]]:
    """Each line's text, what a click on it selects, and the number that it had in the file."""
    structure = program.structure
    focus = next((thing.index for thing in selection if isinstance(thing, Op)), structure.first[program.graph.entry])
    if original.source_of(program):
        return _stablehlo_lines(program, int(focus))
    if len(structure) <= WHOLE_TEXT_UP_TO:
        return _whole_text(program)
    node = structure.node(int(focus))
    peers = row(structure.children, structure.parent[node])
    start = max(0, int(np.searchsorted(peers, node)) - 40)
    lines = [
        _line(program, first_line(program, int(structure.wrapped[peer])), peer)
        for peer in peers[start : start + 100].tolist()
    ]
    return [ONLY_A_PART, *lines]


def _stablehlo_lines(program: Program, focus: int) -> list[tuple[str, str, int | None]]:
    """Blank lines are left out, since a log's own lines have become such."""
    lines = original.lines(program)
    places = [place for place, line in enumerate(lines) if line.text]
    is_large = len(places) > WHOLE_TEXT_UP_TO
    if is_large:
        start = max(0, bisect_left(places, original.places_of(program)[focus]) - 40)
        places = places[start : start + 100]
    found = [(*_line(program, *lines[place])[:2], place + 1) for place in places]
    return [ONLY_A_PART, *found] if is_large else [*found]


def line_keys(selection: Selection) -> list[str]:
    """What the lines of these select. One line of StableHLO may have become several instructions."""

    def on_its_line(thing: Op | Value) -> Op | Value:
        if isinstance(thing, Op) and thing.line and original.source_of(thing.program):
            return Op(thing.program, original.lines(thing.program)[thing.line - 1].op)
        return plain(thing)

    return [key_of(on_its_line(thing)) for thing in selection]


@queries.per_program
def _whole_text(program: Program) -> list[tuple[str, str, int | None]]:
    return [_line(program, *line) for line in listing(program)]


def _line(program: Program, text: str, op: int) -> tuple[str, str, int | None]:
    text = text if len(text) <= LONGEST_LINE else text[:LONGEST_LINE] + " ..."
    if op < 0:
        return text, "", None
    view = op_at(program, op)
    return text, key_of(view) if view.type != MODULE else "", view.line
