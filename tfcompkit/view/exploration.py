"""The workbench's state, what can be done to it, and what it looks like. Nothing here knows of widgets."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

from tfcompkit.explain.result import Result
from tfcompkit.explain.stages import Stages
from tfcompkit.explain.why import Why
from tfcompkit.formats.stablehlo import original
from tfcompkit.formats.text import language, own_text
from tfcompkit.ir.errors import InputError, one_of
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, Value
from tfcompkit.view import inspector, news, opening, picture, scene, svg, timeline
from tfcompkit.view.analyses import Analysis, chosen, has_stages, offered, result_of, results_of, title_of
from tfcompkit.view.comparison import Comparison
from tfcompkit.view.controls import VERSIONS
from tfcompkit.view.dump_steps import DumpSteps
from tfcompkit.view.edit import Edit, text_edit
from tfcompkit.view.figure import Figure, Layouts, Placed
from tfcompkit.view.folding import CROWDED, Whole
from tfcompkit.view.lanes import Lanes
from tfcompkit.view.partition.bench import NOT_WRITTEN_HERE, PartitionBench
from tfcompkit.view.passes import Passes
from tfcompkit.view.player import Player, Setup
from tfcompkit.view.recipes import starting_line
from tfcompkit.view.scene import found_by_key, key_of
from tfcompkit.view.text_edits import FoldedText, refuse_if_too_long

EDITABLE_UP_TO = 30_000  # rows


class Choices(NamedTuple):
    """What Undo takes back, beside edits: how the Run and Partition views run, and the bridge's gates."""

    run: Setup = Setup()
    partition: Setup = Setup()
    gates: Mapping[str, Any] = {}


class Version(NamedTuple):
    """Its `choices` are noted when it is left."""

    program: Program
    edits: Sequence[Edit] = ()
    choices: Choices = Choices()


class Status(NamedTuple):
    """What a puzzle says of the workbench."""

    solved: str = ""
    unjudged: str = ""


class Stepping(NamedTuple):
    analysis: Analysis
    stages: Stages
    number: int


class Exploration:
    def __init__(self, program: Program, analyses: list[Analysis], other: Program | None) -> None:
        self.history = [Version(program)]
        self.at = 0
        self.analyses = analyses  # those that are switched on
        self.own = [analysis for analysis in analyses if analysis not in offered(program.dialect).values()]
        self.view = "graph"
        self.other = other
        self.judge: Callable[[Exploration], Status] = lambda _: Status()
        self.keys: list[str] = []  # the selection, kept by name so that it outlasts edits
        self.folds: dict[str, bool] = {}
        self.previous: Program | None = None  # the program before the last change, which the picture marks
        self.baseline = "other" if other else ""
        self.stepping: Stepping | None = None
        self.layouts = Layouts()
        self.player = Player(program)
        self.passes = Passes()
        self.partition = PartitionBench(program)
        self._shelved: dict[int, tuple[list[Version], int]] = {}
        self._near: list[str] = []
        self._centre: list[str] = []

    @property
    def program(self) -> Program:
        return self.history[self.at].program

    @property
    def results(self) -> list[Result]:
        return results_of(self.analyses, self.program)

    @property
    def known(self) -> dict[str, Analysis]:
        return offered(self.program.dialect) | {analysis.name: analysis for analysis in self.own}

    @property
    def choices(self) -> Choices:
        return Choices(self.player.setup, self.partition.player.setup, self.passes.gates)

    def adopt(self, choices: Choices) -> None:
        self.player.adopt(choices.run)
        self.partition.player.adopt(choices.partition)
        self.passes.adopt(choices.gates)

    def copy(self) -> "Exploration":
        """One that can go its own way from here."""
        other = copy(self)
        for part in ("history", "folds", "layouts", "player", "passes", "partition"):
            setattr(other, part, copy(getattr(self, part)))
        return other

    def _things(self, keys: Sequence[str], program: Program | None = None) -> list[Op | Value]:
        found = (found_by_key(program or self.program, key) for key in keys)
        return [thing for thing in found if thing]

    @property
    def selection(self) -> list[Op | Value]:
        return self._things(self.keys)

    def code(self) -> str:
        lines = [edit.code(self.program.dialect) for version in self.history[1 : self.at + 1] for edit in version.edits]
        return "\n".join([starting_line(self.history[0].program), *lines, *self._choices_code()]) + "\n"

    def _choices_code(self) -> Iterator[str]:
        run, partition, gates = self.choices
        if gates:
            yield f"decision = {self.passes.code('edited')}"
        if not run.is_like(Setup()):
            self.player.follow(self.program)
            yield f"run = {self.player.code('edited')}"
        if partition.picked or (partition.typed and self.partition.mode != "place"):
            yield f"partition_run = {self.partition.code(self.program, 'edited')}"

    def text(self) -> str:
        if len(self.program.structure) > EDITABLE_UP_TO:
            raise InputError(
                "this program is too large to edit as text here: use tfcompkit.save, an editor and tfcompkit.load"
            )
        return FoldedText(own_text(self.program)).text

    # Changes to the program.

    def apply(self, edits: Sequence[Edit]) -> None:
        """All of these as one step, or, if one fails, none."""
        program = self.program
        if len(program.structure) > EDITABLE_UP_TO:  # or each edit would keep some 100 MB of results
            for other in {version.program for version in self.history} - {program, self.history[0].program}:
                other.cache.clear()
        for edit in edits:
            program = edit.apply(program)
        results_of(self.analyses, program)  # which may refuse the program
        self.history[self.at + 1 :] = [Version(program, edits, self.choices)]
        self.go_to(self.at + 1)

    def go_to(self, at: int) -> None:
        if 0 <= at < len(self.history) and at != self.at:
            self._note_choices()
            self.previous = None if self.history[at].program is self.program else self.program
            self.at = at
            self.stepping = None
            self.adopt(self.history[at].choices)

    def _note_choices(self) -> None:
        self.history[self.at] = self.history[self.at]._replace(choices=self.choices)

    def _add_choice(self, before: Choices) -> None:
        """Make what was just chosen a step that Undo takes back."""
        left = self.history[self.at]._replace(choices=before)
        self.history[self.at :] = [left, Version(self.program)]
        self.at += 1
        self.previous = None

    def undo(self) -> None:
        self.go_to(self.at - 1)

    def redo(self) -> None:
        self.go_to(self.at + 1)

    def reset(self) -> None:
        """Back to the start. Redo still brings the edits back."""
        self.go_to(0)
        self.previous = None

    def control(self, name: str, value: Any = None) -> None:
        groups = [*inspector.controls(self.selection, self.results).values()]
        if self.view == "partition":
            if self.keys and not self.selection:
                raise InputError(NOT_WRITTEN_HERE)
            groups.append([*map(self.partition.control, self.selection)])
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
        old = own_text(self.program)
        folded = FoldedText(old)
        if text == folded.text:
            return
        try:
            self.apply([text_edit(self.program, old, folded.unfolded(text))])
        except InputError as error:
            if error.line and error.column:
                line = "".join(text.split("\n")[error.line - 1 : error.line])
                error.column = folded.column_in(line, error.column)
            raise

    # Changes to what is shown.

    def select(self, keys: Sequence[str], found: bool = False) -> None:
        self.keys = list(dict.fromkeys(keys))[-2:]
        self.stepping = None
        if found and keys and self.view in ("graph", "lanes") and self._is_crowded():
            self.view = "nearby"
        is_pair_in_view = len(self.keys) == 2 and {*self.keys} <= {*self._near}
        if self.view == "nearby" and self.keys and not is_pair_in_view:
            self._recentre()

    def _recentre(self) -> None:
        compared = self.comparison(self.baseline) if self.baseline and not self.keys else None
        self._centre = opening.changed_keys(compared) if compared else self.keys
        self._near = []
        self.layouts.start_afresh()

    def _is_crowded(self) -> bool:
        return len(self.program.graph.nodes) > CROWDED

    def best_view(self) -> str:
        """A graph too large to read at once opens on the selection, a change, its effects or its first finding."""
        if not self._is_crowded():
            return "graph"
        if self._shows_changes():
            return "nearby"
        shows_effects = any(analysis.name == "effects" for analysis in self.analyses)
        if not self.keys and not shows_effects:
            self.keys = opening.first_selection(self.program, self.results)
        if self.keys:
            return "nearby"
        has_lanes = shows_effects and opening.has_live_effect_edges(self.program) and Lanes(self.program).chips
        return "lanes" if has_lanes and not opening.faulty_ops(self.results) else "graph"

    def _shows_changes(self) -> bool:
        compared = self.comparison(self.baseline) if self.baseline else None
        return bool(compared and compared.changes)

    def _views(self) -> list[str]:
        views = list(picture.views_of(self.program))
        if self.passes.functions is not None and "passes" not in views:
            views.append("passes")
        return views

    def set_view(self, view: str) -> None:
        one_of(view, self._views(), "a view of this program")
        self.view = view
        if view in ("run", "passes", "partition"):
            self.stepping = None
            self.baseline = ""
        self._recentre()

    def fold(self, key: str, opened: bool) -> None:
        group = Whole(self.program, self.folds, self._revealed(self.program)).groups.get(key)
        if group and not opened:  # or the selection would open it again
            inside = {key_of(op) for op in self.selection if isinstance(op, Op) and group.holds(op)} - {key}
            self.keys = [other for other in self.keys if other not in inside]
        self.folds[key] = opened
        self.stepping = None
        self.layouts.start_afresh()

    def show(self, name: str, on: bool) -> None:
        one_of(name, self.known, "an analysis")
        wanted = {analysis.name: True for analysis in self.analyses} | {name: on}
        analyses = [analysis for analysis in self.known.values() if wanted.get(analysis.name)]
        results_of(analyses, self.program)  # which may refuse the program
        self.analyses = analyses
        self.stepping = None
        self.previous = None
        self.layouts.make_room()

    def compare(self, baseline: str) -> None:
        self.comparison(baseline)  # which may refuse a program
        self.baseline = baseline
        self.stepping = None
        if self._is_crowded() and self._shows_changes():
            self.view = "nearby"
        self._recentre()

    def step(self, name: str, number: int = 0) -> None:
        analysis = self.known.get(name)
        if analysis is None or not has_stages(analysis):
            self.stepping = None
            return
        if self.stepping and self.stepping.analysis is analysis:
            stages = self.stepping.stages
        else:
            stages = result_of(analysis, self.program).stages()
        if not len(stages):
            raise InputError("there is nothing to step through: no op here matters to this analysis")
        self.stepping = Stepping(analysis, stages, min(max(number, 0), len(stages) - 1))
        self.baseline = ""

    def shown_player(self) -> Player:
        """The Partition view runs the partition, and any other the program as it is."""
        if self.view == "partition" and (player := self.partition.running(self.program)):
            return player
        self.player.follow(self.program)
        return self.player

    def play(self, name: str, value: Any = None) -> None:
        player = self.shown_player()
        before = self.choices
        setup = player.setup
        if edits := player.act(name, value):  # a remedy, whose point is the new verdict
            self.apply(edits)
            self.shown_player().act("end")
        elif not player.setup.is_like(setup):
            for other in (self.player, self.partition.player):  # the two have the same inputs
                other.adopt(other.setup._replace(typed=player.setup.typed))
            self._add_choice(before)

    def split(self, name: str, value: Any = None) -> None:
        self.partition.act(self.program, name, value)

    def staged(self, name: str, value: Any = None) -> None:
        self.passes.follow(self.program)
        before = self.choices
        self.passes.act(name, value)
        if self.passes.gates != before.gates:
            self._add_choice(before)
        if isinstance(self.passes, DumpSteps) and self.passes.program is not self.history[0].program:
            self._turn_to(self.passes.step.after)
        self.previous = None
        self.layouts.start_afresh()

    def _turn_to(self, module: Program) -> None:
        """Another module of a dump. Each keeps its own edits."""
        if module.dialect != self.program.dialect:
            self.analyses = chosen(None, module)
            self.own = []
            self.other = None
        self._note_choices()
        self._shelved = {**self._shelved, id(self.history[0].program): (self.history, self.at)}
        history, self.at = self._shelved.get(id(module), ([Version(module)], 0))
        self.history = list(history)
        self.player = Player(module)
        self.partition = PartitionBench(module)
        self.adopt(self.history[self.at].choices)
        self.folds = {}

    # What it looks like.

    def _focus(self, program: Program) -> list[Op | Value]:
        if self.stepping:
            return [Op(program, int(self.stepping.stages.rows[self.stepping.number]))]
        return self._things(self.keys, program)

    def _revealed(self, program: Program) -> list[int]:
        structure = program.structure
        return [
            thing.index if isinstance(thing, Op) else int(structure.terminator[structure.home[thing.index]])
            for thing in self._focus(program)
        ]

    def _scene(self, program: Program, whys: Sequence[Why]) -> scene.Scene:
        results = results_of(self.analyses, program)
        if self.view == "lanes":
            return Lanes(program, self._revealed(program), opening.idle_functions(program))
        if self.view in ("graph", "run"):
            unwanted = opening.sidelined(self.history[0].program)  # of the start, so that no edit folds anything
            drawn = Whole(program, self.folds, self._revealed(program), opening.faulty_ops(results), unwanted)
            self.folds |= {item.key: True for item in drawn.items if item.kind == "open" and self.keys}
            return drawn
        centre = self._focus(program) if self.stepping else self._things(self._centre, program)
        if not centre and not self._things(self._near, program):
            centre = [*(opening.first_lead(results) or program.ops)[-1:]]
        path = [op for why in whys for op in why.path[:16] if op.program is program]
        near = [*map(key_of, [*picture.nearby(program, centre, results), *path])]
        self._near = list(dict.fromkeys(near if self.stepping else self._near + near))
        return scene.only(program, self._things(self._near, program))

    def comparison(self, baseline: str = "") -> Comparison | None:
        """With the baseline if there is one, else with the program before the last change."""
        if ":" in baseline:
            return Comparison(self.program.with_landmark(*baseline.split(":")), self.program, self.analyses)
        before = {"start": self.history[0].program, "other": self.other}.get(baseline, self.previous)
        return Comparison(before, self.program, self.analyses) if before else None

    def _figures(self, whys: Sequence[Why], comparison: Comparison | None) -> list[Placed]:
        if self.view == "passes":
            self.passes.follow(self.program)
            figures = picture.step_figures(self.passes.step, self.folds, self.layouts, self.own)
            for figure, _ in figures:
                figure.light(self._things(self.keys, figure.scene.program))
            return figures
        now = self._scene(self.program, whys)
        if self.baseline and comparison:
            figures = picture.side_by_side(comparison, [self._scene(comparison.before, whys), now], self.layouts)
            figures[0][0].light(self._things(self.keys, comparison.before))
            figures[1][0].light(self.selection, whys, self.results)
            return figures
        figure = Figure(now).show(self.results)
        if self.stepping:  # in the layout of the finished analysis
            analysis, stages, number = self.stepping
            stage = Figure(now).show_stage(result_of(analysis, self.program), stages, number)
            return [(stage, self.layouts.of(figure))]
        if comparison:
            figure.show_changes(comparison, gains=True, losses=True)
        figure.light(self.selection, whys, self.results)
        return [(figure, self.layouts.of(figure))]

    def svg(self, dark: bool = False) -> str:
        if self.view == "partition":
            return svg.document(self.partition.drawing(self.program, self.keys, self.previous), dark)
        if self.view == "run":
            self.player.follow(self.program)
            if self.player.now and self.player.whole:
                return svg.document(timeline.Timeline(self.player.now, self.player.whole).drawing(), dark)
        whys = inspector.whys(self.selection, self.results)
        return svg.document(svg.drawing(self._figures([*whys.values()], self.comparison(self.baseline))), dark)

    def _news(self, comparison: Comparison | None) -> list[str]:
        if comparison is None or self.stepping:
            return []
        return news.lines_of(comparison, self.analyses, with_causes=bool(self.baseline))

    def _graph_model(self, comparison: Comparison | None) -> dict[str, Any]:
        explained = {} if self.stepping else inspector.whys(self.selection, self.results)
        figures = self._figures([*explained.values()], comparison)
        layouts = [layout.height if self.view == "lanes" else id(layout) for _, layout in figures]
        return {
            "picture": svg.in_windows(figures)._asdict() | {"shape": f"{self.view} {layouts}"},
            "panel": inspector.panel(self.program, self.selection, self.analyses, explained),
            "lines": inspector.line_keys(self._focus(self.program)),
        }

    def _passes_model(self) -> dict[str, Any]:
        drawn = svg.in_windows(self._figures([], None))
        sizes = [(side["width"], side["height"]) for side in drawn.sides]
        return {
            "picture": drawn._asdict() | {"shape": f"passes {sizes}"},
            "panel": self.passes.panel(),
            "passes": self.passes.bar(),
            "lines": [],
            "selection": [],
            "news": [],
        }

    def _run_model(self) -> dict[str, Any]:
        player = self.player
        player.follow(self.program)
        drawn = player.drawing(self.keys)
        selection = self.selection
        panel = inspector.panel(self.program, selection, self.analyses, inspector.whys(selection, self.results))
        panel["sections"] = player.sections() + (panel["sections"] if selection else [])
        return {
            "picture": drawn._asdict() | {"shape": f"run {drawn.width // 60} {drawn.height}"},
            "panel": panel | {"values": player.values()},
            "lines": inspector.line_keys(selection or player.focus()),
            "run": player.bar(),
        }

    def _landmarks(self) -> list[str]:
        """Those that bear on what is shown."""
        if self.view == "passes":
            return ["bridge"] if self.passes.functions is None else []
        if self.view == "partition":
            return []
        if self.program.dialect == "hlo":
            return ["tokens"]
        return list(dict.fromkeys(analysis.landmark for analysis in self.analyses if analysis.landmark))

    def _toolbar(self) -> dict[str, Any]:
        baselines = {"other": "the other program"} if self.other else {}
        baselines["start"] = "the start"
        landmarks = []
        for name in self._landmarks():
            options = [(when, *words) for when, words in VERSIONS[name].items()]
            landmarks.append({"name": name, "when": self.program.landmark(name), "options": options})
            baselines |= {f"{name}:{when}": f"\u201c{meaning}\u201d" for when, _, meaning in options}
        toggles = [
            {"name": name, "title": title_of(analysis), "on": analysis in self.analyses, "steps": has_stages(analysis)}
            for name, analysis in self.known.items()
        ]
        return {
            "view": self.view,
            "views": self._views(),
            "landmarks": landmarks,
            "analyses": toggles,
            "baseline": self.baseline,
            "baselines": baselines,
            "can": {"undo": self.at > 0, "redo": self.at < len(self.history) - 1},
        }

    def _stage(self) -> dict[str, Any] | None:
        if not self.stepping:
            return None
        analysis, stages, number = self.stepping
        stage = stages[number]
        place = {"analysis": analysis.name, "title": title_of(analysis), "number": number, "count": len(stages)}
        return place | {"text": stage.text, "table": stage.table}

    def model(self) -> dict[str, Any]:
        """Everything that the page needs in order to draw itself, but for the source text."""
        comparison = None if self.view == "partition" else self.comparison(self.baseline)
        if self.view == "partition":
            of_view = self.partition.model(self.program, self.keys, self.previous)
        elif self.view == "run":
            of_view = self._run_model()
        elif self.view == "passes":
            of_view = self._passes_model()
        else:
            of_view = self._graph_model(comparison)
        page = {
            "selection": [key_of(thing) for thing in self._focus(self.program)],
            "entry": key_of(Op(self.program, self.program.graph.entry)),
            "language": language(self.program),
            "written_in": "StableHLO" if original.source_of(self.program) else language(self.program),
            "stage": self._stage(),
            "news": self._news(comparison),
            "run": None,
            "passes": None,
            "partition": None,
            **self._toolbar(),
            **self.judge(self)._asdict(),
            **of_view,
        }
        return page | {"named": news.names_in(page["news"], self.program)}

    def source(self) -> list[tuple[str, str, int | None]]:
        return inspector.source_lines(self.program, self._focus(self.program))
