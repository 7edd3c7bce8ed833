"""Still pictures of programs, results, comparisons and explanations."""

import base64
import os
from collections.abc import Mapping, Sequence

from tfcompkit.explain.result import Result
from tfcompkit.explain.why import Shown, Why
from tfcompkit.formats import disk
from tfcompkit.ir import lookup, queries
from tfcompkit.ir.arrays import Ints, ints
from tfcompkit.ir.errors import InputError, one_of
from tfcompkit.ir.hlo.program import Position
from tfcompkit.ir.placement import short_name
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, Value, thing_at
from tfcompkit.systems.bridge.islands import Islands
from tfcompkit.systems.bridge.pipeline import Step
from tfcompkit.systems.distribution.partition.result import Partition
from tfcompkit.systems.execution.run import Run, run
from tfcompkit.systems.execution.search import Search
from tfcompkit.systems.jit.result import Diagnosis
from tfcompkit.view import scene, svg, timeline
from tfcompkit.view.analyses import Analysis, Show, chosen, marks_of, results_of
from tfcompkit.view.comparison import Comparison
from tfcompkit.view.controls import VERSIONS
from tfcompkit.view.figure import Figure, Layouts, Placed
from tfcompkit.view.folding import Whole
from tfcompkit.view.lanes import Lanes
from tfcompkit.view.opening import faulty_ops, sidelined
from tfcompkit.view.partition.drawing import DeviceLanes
from tfcompkit.view.partition.split import Split
from tfcompkit.view.passes import Staged, whole_step

VIEWS = ("graph", "nearby", "lanes", "partition", "run", "passes")


def views_of(program: Program) -> Sequence[str]:
    """HLO has no resources to give lanes to, no placer and no bridge."""
    return [view for view in VIEWS if view not in ("lanes", "partition", "passes") or program.dialect != "hlo"]


def nearby(program: Program, things: Sequence[Op | Value], results: Sequence[Result]) -> list[Op | Value]:
    return scene.neighbours(program, things, [edges for result in results for edges in marks_of(result).edges.values()])


def captions(before: Program, after: Program) -> tuple[str, str]:
    """What tells two programs apart: their landmarks, else their files, else their order."""
    sources = [program.structure.lineage.source for program in (before, after)]
    files = [os.path.basename(source.name) if source else "Built" for source in sources]
    dates = [[VERSIONS[name][program.landmark(name)][1] for program in (before, after)] for name in VERSIONS]
    options = [*dates, files, ["Before", "After"]]
    return next((left, right) for left, right in options if left != right)


def _edited(comparison: Comparison) -> Ints:
    return next((change.ops for change in comparison.changes if change.style == "edited"), ints([]))


def _new_attributes(old: Op, new: Op) -> str:
    """What was set on an op: a device by its short name, and any other attribute by its key."""
    before, after = (queries.attribute_texts(op.program, op.index) for op in (old, new))
    keys = [key for key, text in after.items() if text != before.get(key)]
    return ", ".join(short_name(str(new.attrs[key])) if key == "device" else key for key in keys)


def _show_edits(comparison: Comparison, before: Figure, after: Figure) -> None:
    """An edited op is marked on both sides, and on the later one says what it was given."""
    edited = _edited(comparison)
    before.mark_ops("changed", comparison.backward[edited])
    for item in after.scene.items:
        if item.kind == "op" and item.key not in after.notes and item.op in edited:
            old = Op(comparison.before, int(comparison.backward[item.op]))
            if note := _new_attributes(old, Op(comparison.after, item.op)):
                after.notes[item.key] = note


def side_by_side(comparison: Comparison, scenes: Sequence[scene.Scene], layouts: Layouts) -> list[Placed]:
    left, right = (
        Figure(one, caption).show(results_of(comparison.analyses, one.program))
        for one, caption in zip(scenes, captions(comparison.before, comparison.after))
    )
    left.show_changes(comparison, gains=False, losses=True)
    right.show_changes(comparison, gains=True, losses=False)
    _show_edits(comparison, left, right)
    larger, smaller = sorted([left, right], key=lambda figure: -len(figure.scene.items))
    placed = {larger: layouts.of(larger, smaller), smaller: layouts.of(smaller, larger)}
    return [(left, placed[left]), (right, placed[right])]


def _usual_folds(program: Program) -> dict[str, bool]:
    """Two programs with all their functions open are too wide to read. Those with an effect are the ones to see."""
    structure = program.structure
    callees = [function for function in program.functions if function.index != program.graph.entry]
    if program.dialect == "hlo" or len(callees) <= 2:
        return {}
    writes = queries.facts_mask(program, lambda facts: any(e.kind == "write" for e in facts.effects or ()))
    opened = [f for f in callees if f.index in structure.function[writes] and f.index - structure.first[f.index] < 30]
    return {scene.key_of(f): f in opened[:2] for f in callees}


def step_figures(
    step: Step, folds: Mapping[str, bool], layouts: Layouts, analyses: Sequence[Analysis] = ()
) -> list[Placed]:
    """The program on both sides of a pass, or alone if that changed nothing."""

    def scene_of(program: Program, reveal: Sequence[int] = ()) -> scene.Scene:
        return Whole(program, {**_usual_folds(program), **folds}, reveal)

    if not step.changed:
        figure = Figure(scene_of(step.before), "Untouched").show(results_of(analyses, step.before))
        return [(figure, layouts.of(figure))]
    comparison = Comparison(step.before, step.after, analyses)
    edited = _edited(comparison)
    scenes = [
        scene_of(step.before, comparison.backward[edited[:1]].tolist()),
        scene_of(step.after, edited[:1].tolist()),
    ]
    figures = side_by_side(comparison, scenes, layouts)
    figures[0][0].caption = "Going in"
    figures[1][0].caption = "Coming out"
    return figures


class Picture(Shown):
    """`svg` is the picture's text."""

    def __init__(self, text: str, summary: str) -> None:
        self.svg = text
        self._summary = summary

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as an SVG file. A file that is there is replaced."""
        if disk.name_of(path).lower().endswith((".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf")):
            raise InputError("pictures are written as SVG: expected a name that ends in .svg", os.fspath(path))
        disk.write(path, self.svg.encode())

    def __repr__(self) -> str:
        return self._summary


def draw(
    thing: object, *, show: Show = None, view: str = "graph", around: object = None, dark: bool = False
) -> Picture:
    """A picture of a program, an analysis's result, a run, a comparison or a `why`.

    `show` lists analyses to lay over a program: those that `explore` takes. `view` is "graph", folded if it is large;
    "nearby", for the neighbours of the op `around`; "lanes", with a lane for each resource; or "partition", with one
    for each device.

    >>> import tfcompkit as tk
    >>> tk.draw(tk.effects(tk.example("mlp_adam.flat")), view="lanes").svg[:4]
    '<svg'
    """
    if isinstance(thing, Staged):
        drawn = svg.drawing(step_figures(whole_step(thing), {}, Layouts()))
    elif view == "passes":
        raise InputError("the view 'passes' is the workbench's: expected the result of bridge or pipeline to draw")
    elif isinstance(thing, Partition) or view == "partition":
        split = Split(thing) if isinstance(thing, Partition) else Split.of(_program_of(thing), {})
        focus = [] if around is None else [split.result.thing(around)]
        drawn = svg.drawing([DeviceLanes(split, [*split.placement.devices], focus).placed])
    elif isinstance(thing, Run | Search) or view == "run":
        shown = _run_of(thing)
        drawn = timeline.Timeline(shown, shown).drawing()
    else:
        drawn = svg.drawing(_figures(thing, show, view, around))
    return Picture(svg.document(drawn, dark), repr(thing))


def _run_of(thing: object) -> Run:
    if isinstance(thing, Search):
        return thing.worst or run(thing.program)
    return thing if isinstance(thing, Run) else run(_program_of(thing))


def _program_of(thing: object) -> Program:
    match thing:
        case Program():
            return thing
        case Result():
            return thing.original
        case Islands():
            return thing.program
        case Comparison():
            return thing.after
        case Why() if thing.path or thing.steps:
            return (thing.path[0] if thing.path else thing.steps[0].op).program
    raise InputError(f"a {type(thing).__name__} cannot be drawn: expected a program, a result, a comparison or a why")


def _results(thing: object, show: Show, program: Program) -> list[Result]:
    """A result is drawn as it was given, with its own options."""
    if isinstance(thing, Comparison):
        return results_of(thing.analyses, program)
    if isinstance(thing, Why) and not show and thing.analysis != "run":
        show = thing.analysis
    analyses = chosen(show or (), program)
    if isinstance(thing, Result):
        return [*results_of([analysis for analysis in analyses if analysis is not type(thing)], program), thing]
    return results_of(analyses, program)


def _figures(thing: object, show: Show, view: str, around: object) -> list[Placed]:
    program = _program_of(thing)
    one_of(view, views_of(program), "a view of this program")
    results = _results(thing, show, program)
    focus = [] if around is None else [thing_at(program, lookup.node_number(program, around, program.graph.entry))]
    if view == "nearby" and not focus:
        raise InputError("the view 'nearby' needs an op: expected around=...")

    def scene_of(one: Program, results: Sequence[Result]) -> scene.Scene:
        ops = focus if one is program else [one[op.name] for op in focus if op.name in one]
        if view == "lanes":
            return Lanes(one, [op.index for op in ops if isinstance(op, Op)])
        if ops:
            return scene.only(one, nearby(one, ops, results))
        return Whole(one, {}, (), faulty_ops(results), sidelined(program))

    if isinstance(thing, Comparison):
        scenes = [scene_of(one, results_of(thing.analyses, one)) for one in (thing.before, thing.after)]
        return side_by_side(thing, scenes, Layouts())
    if view == "lanes" and not results:
        results = results_of(chosen("effects", program), program)
    if isinstance(thing, Diagnosis) and thing.faults and len(thing.faults[0].path) > 1 and around is None:
        thing = thing.faults[0].why()
    if isinstance(thing, Why):
        figure = Figure(scene.only(program, list(dict.fromkeys(thing.path))[:40])).show(results)
        figure.light(focus or [end for end in thing.path[-1:] if isinstance(end, Position)], [thing], results)
    else:
        figure = Figure(scene_of(program, results)).show(results)
        figure.light(focus, [], results)
    return [(figure, Layouts().of(figure))]


def image(picture: Picture) -> str:
    """As HTML. An untrusted notebook keeps an <img>, but reduces inline SVG to its words."""
    data = base64.b64encode(picture.svg.encode()).decode()
    about = svg.escaped(repr(picture).partition("\n")[0])
    return f'<img src="data:image/svg+xml;base64,{data}" alt="{about}" style="max-width:100%">'


def mime_bundle(thing: object) -> dict[str, str]:
    """The picture, under the text where that says what a picture cannot."""
    html = image(thing if isinstance(thing, Picture) else draw(thing))
    if not isinstance(thing, Picture | Program):
        html = f'<pre style="white-space:pre-wrap;margin:0 0 8px">{svg.escaped(repr(thing))}</pre>{html}'
    return {"text/plain": repr(thing), "text/html": html}
