"""Still pictures of programs, results, comparisons and explanations."""

import base64
import os
from collections.abc import Mapping, Sequence
from typing import Any

from tfcompkit.explain.result import Result
from tfcompkit.explain.why import Shown, Why
from tfcompkit.formats import disk
from tfcompkit.ir import queries
from tfcompkit.ir.errors import InputError, one_of
from tfcompkit.ir.hlo.program import Position
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.bridge.islands import Islands
from tfcompkit.systems.bridge.pipeline import Step
from tfcompkit.systems.execution.run import Run, run
from tfcompkit.systems.execution.search import Search
from tfcompkit.systems.jit.result import Diagnosis
from tfcompkit.view import scene, svg, timeline
from tfcompkit.view.comparison import Comparison
from tfcompkit.view.figure import Figure, Layouts
from tfcompkit.view.hlo.lenses import HLO_LENSES
from tfcompkit.view.lanes import Lanes
from tfcompkit.view.layout import Layout
from tfcompkit.view.lens import Lens, Results, lens_of, results_of
from tfcompkit.view.lenses import EFFECTS, LENSES, VERSIONS, Show, chosen
from tfcompkit.view.passes import Staged, whole_step

VIEWS = ("graph", "nearby", "lanes", "run", "passes")


def views_of(program: Program) -> Sequence[str]:
    """HLO has no resources to give lanes to, and no bridge."""
    return [view for view in VIEWS if view not in ("lanes", "passes") or program.dialect != "hlo"]


def checked_view(view: str, program: Program) -> str:
    one_of(view, views_of(program), "a view of this program")
    return view


def nearby(program: Program, things: Sequence[Op | Value], results: Results) -> list[Op | Value]:
    return scene.neighbours(program, things, [pair for lens, result in results for pair in lens.edges(result).values()])


def captions(before: Program, after: Program) -> tuple[str, str]:
    """What tells two programs apart: their landmarks, else their files, else their order."""
    sources = [program.structure.lineage.source for program in (before, after)]
    files = [os.path.basename(source.name) if source else "Built" for source in sources]
    dates = [[VERSIONS[name][program.landmark(name)][1] for program in (before, after)] for name in VERSIONS]
    options = [*dates, files, ["Before", "After"]]
    return next((left, right) for left, right in options if left != right)


def side_by_side(
    comparison: Comparison, scenes: Sequence[scene.Scene], layouts: Layouts
) -> list[tuple[Figure, Layout]]:
    figures = [
        Figure(one, caption).show([(lens, lens.result(one.program)) for lens in comparison._lenses])
        for one, caption in zip(scenes, captions(comparison.before, comparison.after))
    ]
    figures[0].show_changes(comparison, gains=False, losses=True)
    figures[1].show_changes(comparison, gains=True, losses=False)
    placed = {n: layouts.of(figures[n], figures[1 - n]) for n in sorted((0, 1), key=lambda n: -len(scenes[n].items))}
    return [(figures[n], placed[n]) for n in (0, 1)]


def _usual_folds(program: Program) -> dict[str, bool]:
    """Two programs with all their functions open are too wide to read. Those with an effect are the ones to see."""
    structure, entry = program.structure, program.graph.entry
    if program.dialect == "hlo" or len(callees := [f for f in program.functions if f.index != entry]) <= 2:
        return {}
    writes = queries.facts_mask(program, lambda facts: any(e.kind == "write" for e in facts.effects or ()))
    opened = [f for f in callees if f.index in structure.function[writes] and f.index - structure.first[f.index] < 30]
    return {scene.key_of(f): f in opened[:2] for f in callees}


def step_figures(
    step: Step, folds: Mapping[str, bool], layouts: Layouts, lenses: Sequence[Lens[Any]] = ()
) -> list[tuple[Figure, Layout]]:
    """The program on both sides of a pass, or alone if that changed nothing."""
    if not step.changed:
        figure = Figure(scene.whole(step.before, {**_usual_folds(step.before), **folds}), "Untouched").show(
            results_of(lenses, step.before)
        )
        return [(figure, layouts.of(figure))]
    scenes = [scene.whole(program, {**_usual_folds(program), **folds}) for program in (step.before, step.after)]
    figures = side_by_side(Comparison(step.before, step.after, list(lenses)), scenes, layouts)
    figures[0][0].caption, figures[1][0].caption = "Going in", "Coming out"
    return figures


class Picture(Shown):
    """`svg` is the picture's text."""

    def __init__(self, text: str, summary: str) -> None:
        self.svg, self._summary = text, summary

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as an SVG file. A file that is there is replaced."""
        if disk.name_of(path).lower().endswith((".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf")):
            raise InputError("pictures are written as SVG: expected a name that ends in .svg", os.fspath(path))
        disk.write(path, self.svg.encode())

    def _html(self) -> str:
        # An untrusted notebook keeps an <img>, but reduces inline SVG to its words.
        data, about = base64.b64encode(self.svg.encode()).decode(), svg.escaped(self._summary.partition("\n")[0])
        return f'<img src="data:image/svg+xml;base64,{data}" alt="{about}" style="max-width:100%">'

    def __repr__(self) -> str:
        return self._summary


def draw(
    thing: object, *, show: Show = None, view: str = "graph", around: object = None, dark: bool = False
) -> Picture:
    """A picture of a program, an analysis's result, a run, a comparison or a `why`.

    `show` lists analyses to lay over a program: those that `explore` takes. `view` is "graph", folded if it is large;
    "nearby", for the neighbours of the op `around`; or "lanes", with a lane for each resource.

    >>> import tfcompkit as tk
    >>> tk.draw(tk.effects(tk.example("mlp_adam.flat")), view="lanes").svg[:4]
    '<svg'
    """
    if isinstance(thing, Staged) or view == "passes":
        if not isinstance(thing, Staged):
            raise InputError("the view 'passes' is the workbench's: expected the result of bridge or pipeline to draw")
        step = whole_step(thing)
        return Picture(svg.document(step_figures(step, {}, Layouts()), dark), repr(thing))
    if isinstance(thing, Run | Search) or view == "run":
        found = (thing.worst or thing) if isinstance(thing, Search) else thing
        shown = found if isinstance(found, Run) else run(_subject(getattr(found, "program", found), ())[0])
        return Picture(timeline.document(shown, dark), repr(thing))
    program, results = _subject(thing, show)
    focus = [] if around is None else [program[around]]
    view = "nearby" if focus and view == "graph" else checked_view(view, program)

    def scene_of(one: Program) -> scene.Scene:
        ops = [one[op.name] for op in focus if op.name in one]
        if view == "lanes":
            return Lanes(one, [op.index for op in ops])
        if view == "nearby" and not focus:
            raise InputError("the view 'nearby' needs an op: expected around=...")
        return (
            scene.only(one, nearby(one, ops, [(lens, lens.result(one)) for lens, _ in results]))
            if ops
            else scene.whole(one, {})
        )

    summary = repr(thing)
    if isinstance(thing, Diagnosis) and thing.faults and around is None:
        thing = thing.faults[0].why()
    if isinstance(thing, Comparison):
        figures = side_by_side(thing, [scene_of(thing.before), scene_of(thing.after)], Layouts())
    else:
        figure = Figure(
            scene.only(program, list(dict.fromkeys(thing.path))[:40]) if isinstance(thing, Why) else scene_of(program)
        )
        figure.show(results or results_of([EFFECTS] * (view == "lanes"), program))
        ends = [end for end in thing.path[-1:] if isinstance(end, Position)] if isinstance(thing, Why) else []
        figure.light(focus or ends, [thing] if isinstance(thing, Why) else [], results)
        figures = [(figure, Layouts().of(figure))]
    return Picture(svg.document(figures, dark), summary)


def _subject(thing: object, show: Show) -> tuple[Program, Results]:
    given: dict[Any, Any] = {
        lens: thing for lens in (*LENSES.values(), *HLO_LENSES.values()) if type(thing) is lens.result_type
    }
    given |= {lens_of(thing.analysis): thing} if isinstance(thing, Result) else {}
    if given:
        program = getattr(thing, "original", None) or thing.program  # type: ignore[attr-defined]
    elif isinstance(thing, Comparison):
        return thing.after, results_of(thing._lenses, thing.after)
    elif isinstance(thing, Why):
        program = thing.path[0].program
        show = show or [thing.analysis] * (thing.analysis != "run")
    elif isinstance(thing, Program | Islands):
        program = thing.program if isinstance(thing, Islands) else thing
    else:
        raise InputError(
            f"a {type(thing).__name__} cannot be drawn: expected a program, a result, a comparison or a why"
        )
    lenses = [lens for lens in chosen(show or (), program) if lens not in given]
    return program, [*results_of(lenses, program), *given.items()]


def mime_bundle(thing: object) -> dict[str, str]:
    """The picture, under the text where that says what a picture cannot."""
    text = f'<pre style="white-space:pre-wrap;margin:0 0 8px">{svg.escaped(repr(thing))}</pre>'
    picture = thing if isinstance(thing, Picture) else draw(thing)
    return {"text/plain": repr(thing), "text/html": text * (not isinstance(thing, Picture | Program)) + picture._html()}
