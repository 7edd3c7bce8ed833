"""The workbench's state, what can be done to it, and what it looks like. Nothing here knows of widgets."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, NamedTuple

from tfcompkit.explain.stages import Stages
from tfcompkit.explain.why import Why, listed
from tfcompkit.formats.text import language, to_text
from tfcompkit.ir.errors import InputError, one_of
from tfcompkit.ir.op_types import SCAFFOLDING
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, Value
from tfcompkit.view import inspector, picture, scene, svg, timeline
from tfcompkit.view.comparison import Comparison
from tfcompkit.view.dump_steps import DumpSteps
from tfcompkit.view.editing import Edit, text_edit
from tfcompkit.view.figure import Figure, Layouts
from tfcompkit.view.lanes import Lanes
from tfcompkit.view.layout import Layout
from tfcompkit.view.lens import Lens, Results, results_of
from tfcompkit.view.lenses import EFFECTS, VERSIONS, chosen, lenses_for
from tfcompkit.view.passes import Passes
from tfcompkit.view.player import Player
from tfcompkit.view.recipes import starting_line
from tfcompkit.view.scene import found_by_key, key_of, plain
from tfcompkit.view.text_edits import FoldedText, refuse_if_too_long

EDITABLE_UP_TO = 30_000  # rows


class Version(NamedTuple):
    program: Program
    edits: Sequence[Edit] = ()


class Status(NamedTuple):
    """What a puzzle says of the workbench."""

    solved: str = ""
    unjudged: str = ""


class Exploration:
    def __init__(self, program: Program, lenses: list[Lens[Any]], other: Program | None) -> None:
        self.history, self.at = [Version(program)], 0
        self.lenses, self.view, self.other = lenses, "graph", other
        self.own = [lens for lens in lenses if lens not in lenses_for(program).values()]
        self.judge: Callable[[Exploration], Status] = lambda _: Status()
        self.keys: list[str] = []  # the selection, kept by name so that it outlasts edits
        self.folds: dict[str, bool] = {}
        self.previous: Program | None = None  # the program before the last change, which the picture marks
        self.baseline = "other" if other else ""
        self.stepping: tuple[Lens[Any], Stages, int] | None = None
        self.layouts, self.player, self.passes = Layouts(), Player(program), Passes()
        self._shelved: dict[int, tuple[list[Version], int]] = {}
        self._near: list[str] = []
        self._centre: list[str] = []

    @property
    def program(self) -> Program:
        return self.history[self.at].program

    @property
    def results(self) -> Results:
        return results_of(self.lenses, self.program)

    @property
    def known(self) -> dict[str, Lens[Any]]:
        return lenses_for(self.program) | {lens.name: lens for lens in self.own}

    def copy(self) -> "Exploration":
        """One that can go its own way from here."""
        other = copy(self)
        other.history, other.folds = list(self.history), dict(self.folds)
        other.layouts, other.player, other.passes = copy(self.layouts), copy(self.player), copy(self.passes)
        other.player.options = dict(self.player.options)
        return other

    def _things(self, keys: Sequence[str], program: Program | None = None) -> list[Op | Value]:
        return [thing for key in keys if (thing := found_by_key(program or self.program, key))]

    @property
    def selection(self) -> list[Op | Value]:
        return self._things(self.keys)

    def code(self) -> str:
        lines = [edit.code(self.program.dialect) for version in self.history[1 : self.at + 1] for edit in version.edits]
        return "\n".join([starting_line(self.history[0].program), *lines]) + "\n"

    def text(self) -> str:
        if len(self.program.structure) > EDITABLE_UP_TO:
            raise InputError(
                "this program is too large to edit as text here: use tfcompkit.save, an editor and tfcompkit.load"
            )
        return FoldedText(to_text(self.program)).text

    # Changes to the program.

    def apply(self, edits: Sequence[Edit]) -> None:
        """All of these as one step, or, if one fails, none."""
        program = self.program
        if self.at > 1 and len(program.structure) > EDITABLE_UP_TO:  # or each edit would keep some 100 MB of results
            self.history[self.at - 1].program.cache.clear()
        for edit in edits:
            program = edit.apply(program)
        results_of(self.lenses, program)  # which may refuse the program
        self.history[self.at + 1 :] = [Version(program, edits)]
        self.go_to(self.at + 1)

    def go_to(self, at: int) -> None:
        if 0 <= at < len(self.history) and at != self.at:
            self.previous, self.at, self.stepping = self.program, at, None

    def undo(self) -> None:
        self.go_to(self.at - 1)

    def redo(self) -> None:
        self.go_to(self.at + 1)

    def reset(self) -> None:
        """Back to the start. Redo still brings the edits back."""
        self.go_to(0)
        self.previous = None

    def control(self, name: str, value: Any = None) -> None:
        groups = inspector.controls(self.selection, self.results).values()
        for control in [control for group in groups for control in group if control.id == name][:1]:
            self.apply(control.edits(value))

    def add(self, op_type: str) -> None:
        edits = inspector.add_op(self.program, op_type, self.selection)
        self.apply(edits)
        self.select([key_of(self.program[edits[-1].keywords["name"]])])

    def landmark(self, name: str, when: str) -> None:
        if when != self.program.landmark(name):
            self.apply([Edit("with_landmark", (name, when))])

    def rewrite(self, text: str) -> None:
        refuse_if_too_long(text)
        folded = FoldedText(old := to_text(self.program))
        if text == folded.text:
            return
        try:
            self.apply([text_edit(old, folded.unfolded(text))])
        except InputError as error:
            if error.line and error.column:
                line = "".join(text.split("\n")[error.line - 1 : error.line])
                error.column = folded.column_in(line, error.column)
            raise

    # Changes to what is shown.

    def select(self, keys: Sequence[str], found: bool = False) -> None:
        self.keys, self.stepping = list(dict.fromkeys(keys))[-2:], None
        if found and keys and self.view not in ("nearby", "run", "passes") and self._is_crowded():
            self.view = "nearby"
        if self.view == "nearby" and self.keys and not (len(self.keys) == 2 and {*self.keys} <= {*self._near}):
            self._centre, self._near = self.keys, []
            self.layouts.start_afresh()

    def _is_crowded(self) -> bool:
        return int((~self.program.structure.is_a(*SCAFFOLDING)).sum()) > scene.CROWDED

    def best_view(self) -> str:
        """A graph too large to read at once opens on the selection, or else on its effects."""
        if not self._is_crowded():
            return "graph"
        if EFFECTS not in self.lenses and (leads := [lead for lens, r in self.results[::-1] for lead in lens.leads(r)]):
            self.keys = self.keys or [*map(key_of, leads[0][1])]
        return "nearby" if self.keys else "lanes" if EFFECTS in self.lenses and Lanes(self.program).chips else "graph"

    def _views(self) -> list[str]:
        return list(dict.fromkeys([*picture.views_of(self.program), *["passes"] * (self.passes.functions is not None)]))

    def set_view(self, view: str) -> None:
        one_of(view, self._views(), "a view of this program")
        self.view, self._centre, self._near = view, self.keys, []
        self.stepping, self.baseline = (None, "") if view in ("run", "passes") else (self.stepping, self.baseline)
        self.layouts.start_afresh()

    def fold(self, key: str, opened: bool) -> None:
        group = scene.whole(self.program, self.folds, self._revealed(self.program)).groups.get(key)
        if group and not opened:
            self.keys = [
                k
                for k, op in zip(self.keys, self.selection)
                if not (isinstance(op, Op) and group.holds(op) and k != key)
            ]
        self.folds[key], self.stepping = opened, None
        self.layouts.start_afresh()

    def show(self, name: str, on: bool) -> None:
        one_of(name, self.known, "an analysis")
        lenses = [lens for lens in self.known.values() if (on if lens.name == name else lens in self.lenses)]
        results_of(lenses, self.program)  # which may refuse the program
        self.lenses, self.stepping, self.previous = lenses, None, None

    def compare(self, baseline: str) -> None:
        previous, self.baseline, self.stepping = self.baseline, baseline, None
        try:
            self.comparison()
        except InputError:
            self.baseline = previous
            raise
        self.layouts.start_afresh()

    def step(self, name: str, number: int = 0) -> None:
        lens = self.known.get(name)
        if lens is None or lens.stages is None:
            self.stepping = None
            return
        stages = (
            self.stepping[1] if self.stepping and self.stepping[0] is lens else lens.stages(lens.result(self.program))
        )
        if not len(stages):
            raise InputError("there is nothing to step through: no op here matters to this analysis")
        self.stepping, self.baseline = (lens, stages, min(max(number, 0), len(stages) - 1)), ""

    def play(self, name: str, value: Any = None) -> None:
        self.player.follow(self.program)
        if edits := self.player.act(name, value):
            self.apply(edits)

    def staged(self, name: str, value: Any = None) -> None:
        self.passes.follow(self.program)
        self.passes.act(name, value)
        if isinstance(self.passes, DumpSteps) and self.passes.program is not self.history[0].program:
            self._turn_to(self.passes.step.after)
        self.previous = None
        self.layouts.start_afresh()

    def _turn_to(self, module: Program) -> None:
        """Another module of a dump. Each keeps its own edits."""
        if module.dialect != self.program.dialect:
            self.lenses, self.own, self.other = chosen(None, module), [], None
        self._shelved = {**self._shelved, id(self.history[0].program): (self.history, self.at)}
        history, self.at = self._shelved.get(id(module), ([Version(module)], 0))
        self.history, self.player, self.folds = list(history), Player(module), {}

    # What it looks like.

    def _step_figures(self) -> list[tuple[Figure, Layout]]:
        self.passes.follow(self.program)
        figures = picture.step_figures(self.passes.step, self.folds, self.layouts, self.own)
        for figure, _ in figures:
            figure.light(self._things(self.keys, figure.scene.program), [])
        return figures

    def _passes_model(self) -> dict[str, Any]:
        body, width, height = svg.drawing(figures := self._step_figures())
        drawn = {"svg": body, "width": width, "height": height, "shape": f"passes {width} {height}"}
        own = {"picture": drawn | {"legend": svg.legend(figures)}, "panel": self.passes.panel()}
        return own | {"lines": [], "run": None, "passes": self.passes.bar(), "selection": [], "news": []}

    def _run_model(self) -> dict[str, Any]:
        """The parts of the page that the Run view has otherwise."""
        player, selection = self.player, self.selection
        player.follow(self.program)
        drawn = {"svg": "", "width": 100.0, "height": 100.0, "legend": [], "shape": "run"}
        if player.now and player.whole:
            now = timeline.Timeline(player.now, player.whole, frozenset(self.keys)).drawing()
            width = max(now.width, timeline.Timeline(player.whole, player.whole).drawing().width)
            drawn = {
                "svg": now.body,
                "width": width,
                "height": now.height,
                "legend": now.legend,
                "shape": f"run {width // 60} {now.height}",
            }
        panel = inspector.panel(self.program, selection, self.lenses, inspector.whys(selection, self.results))
        panel["sections"] = player.sections() + panel["sections"] * bool(selection)
        lines = [*map(key_of, map(plain, selection or player.focus()))]
        return {"picture": drawn, "panel": panel | {"values": player.values()}, "lines": lines, "run": player.bar()}

    def _focus(self, program: Program) -> list[Op | Value]:
        return (
            [Op(program, int(self.stepping[1]._ops[self.stepping[2]]))]
            if self.stepping
            else self._things(self.keys, program)
        )

    def _revealed(self, program: Program) -> list[int]:
        structure = program.structure
        return [
            thing.index if isinstance(thing, Op) else int(structure.terminator[structure.home[thing.index]])
            for thing in self._focus(program)
        ]

    def _scene(self, program: Program, whys: Sequence[Why]) -> scene.Scene:
        if self.view == "lanes":
            return Lanes(program, self._revealed(program))
        if self.view in ("graph", "run"):
            drawn = scene.whole(program, self.folds, self._revealed(program))
            self.folds |= {item.key: True for item in drawn.items if item.kind == "open" and self.keys}
            return drawn
        centre = self._focus(program) if self.stepping else self._things(self._centre, program)
        if not centre and not self._things(self._near, program):
            leads = [ops for lens, result in results_of(self.lenses, program) for _, ops in lens.leads(result)]
            centre = [*(leads[0][-1:] if leads else program.ops[-1:])]
        path = [op for why in whys for op in why.path[:16] if op.program is program]
        near = picture.nearby(program, centre, results_of(self.lenses, program))
        self._near = list(dict.fromkeys([*([] if self.stepping else self._near), *map(key_of, [*near, *path])]))
        return scene.only(program, self._things(self._near, program))

    def comparison(self) -> Comparison | None:
        """With the chosen baseline if there is one, else with the program before the last change."""
        if ":" in self.baseline:
            return Comparison(self.program.with_landmark(*self.baseline.split(":")), self.program, self.lenses)
        before = {"start": self.history[0].program, "other": self.other}.get(self.baseline, self.previous)
        return Comparison(before, self.program, self.lenses) if before else None

    def figures(self, whys: Sequence[Why], comparison: Comparison | None) -> list[tuple[Figure, Layout]]:
        if self.baseline and comparison:
            scenes = [self._scene(program, whys) for program in (comparison.after, comparison.before)]
            figures = picture.side_by_side(comparison, scenes[::-1], self.layouts)
            figures[0][0].light(self._things(self.keys, comparison.before), [])
            figures[1][0].light(self.selection, whys, self.results)
            return figures
        figure = Figure(self._scene(self.program, whys))
        if self.stepping:
            lens, stages, number = self.stepping
            complete = Figure(figure.scene).show(self.results)
            return [(figure.show_stage(lens, lens.result(self.program), stages, number), self.layouts.of(complete))]
        figure.show(self.results)
        if comparison:
            figure.show_changes(comparison, gains=True, losses=True)
        figure.light(self.selection, whys, self.results)
        return [(figure, self.layouts.of(figure))]

    def svg(self, dark: bool = False) -> str:
        if self.view == "passes":
            return svg.document(self._step_figures(), dark)
        if self.view == "run":
            self.player.follow(self.program)
            if self.player.now:
                return timeline.document(self.player.now, dark, self.player.whole)
        whys = [why for _, why in inspector.whys(self.selection, self.results)]
        return svg.document(self.figures(whys, self.comparison()), dark)

    def _news(self, comparison: Comparison | None) -> list[str]:
        if comparison is None or self.stepping:
            return []
        causes = ("op", "edited", "data", "token", "control", "must-execute")
        answers = [change for change in comparison._changes if change.style not in causes]
        lines = comparison._lines(
            2, [*answers, *(c for c in comparison._changes if c.style in causes and self.baseline)], "\u2192"
        )
        unchanged = listed(lens.title.lower() for lens in self.lenses) or "the picture"
        news = [line[0].upper() + line[1:] for line in [*lines, *comparison._recounts("\u2192")[:3]]]
        return [f"Nothing changed in {unchanged}."] * (not answers and not comparison._recounts("")) + news

    def _graph_model(self, explained: list[tuple[str, Why]], comparison: Comparison | None) -> dict[str, Any]:
        figures = self.figures([why for _, why in explained], comparison)
        body, width, height = svg.drawing(figures)
        shape = f"{self.view} {[id(layout) if self.view != 'lanes' else layout.height for _, layout in figures]}"
        return {
            "picture": {"svg": body, "width": width, "height": height, "shape": shape, "legend": svg.legend(figures)},
            "panel": inspector.panel(self.program, self.selection, self.lenses, explained),
            "lines": [key_of(plain(thing)) for thing in self._focus(self.program)],
            "run": None,
        }

    def model(self) -> dict[str, Any]:
        """Everything that the page needs in order to draw itself, but for the source text."""
        selection, results, comparison = self.selection, self.results, self.comparison()
        explained = [] if self.stepping else inspector.whys(selection, results)
        special = {"run": self._run_model, "passes": self._passes_model}.get(self.view)
        own_part = special() if special else self._graph_model(explained, comparison)
        own = ["tokens"] if self.program.dialect == "hlo" else [lens.landmark for lens in self.lenses]
        own = ["bridge"] * (self.passes.functions is None) if self.view == "passes" else own
        landmarks = dict.fromkeys(filter(None, own))
        versions = {
            f"{name}:{when}": f"\u201c{words[1]}\u201d" for name in landmarks for when, words in VERSIONS[name].items()
        }
        stage = None
        if self.stepping:
            lens, stages, number = self.stepping
            stage = {
                "lens": lens.name,
                "title": lens.title,
                "number": number,
                "count": len(stages),
                **stages[number]._asdict(),
            }
            del stage["op"]
        return {
            "selection": [key_of(thing) for thing in self._focus(self.program)],
            "entry": key_of(Op(self.program, self.program.graph.entry)),
            "language": language(self.program),
            "views": self._views(),
            "stage": stage,
            "news": self._news(comparison),
            "view": self.view,
            "landmarks": [
                {
                    "name": name,
                    "when": self.program.landmark(name),
                    "options": [(when, *words) for when, words in VERSIONS[name].items()],
                }
                for name in landmarks
            ],
            "lenses": [
                {"name": lens.name, "title": lens.title, "on": lens in self.lenses, "steps": bool(lens.stages)}
                for lens in self.known.values()
            ],
            "baseline": self.baseline,
            "baselines": ({"other": "the other program"} if self.other else {}) | {"start": "the start"} | versions,
            "can": {"undo": self.at > 0, "redo": self.at < len(self.history) - 1},
            "passes": None,
            **self.judge(self)._asdict(),
            **own_part,
        }

    def source(self) -> list[tuple[str, str, int | None]]:
        return inspector.source_lines(self.program, self._focus(self.program))
