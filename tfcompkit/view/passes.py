"""The workbench's Passes view: the steps of a pipeline or of the bridge, and the settings that decide them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tfcompkit.ir.errors import InputError
from tfcompkit.ir.program import Program
from tfcompkit.systems.bridge.decision import Bridge, Situation, checked_config, device_types
from tfcompkit.systems.bridge.export import to_graphdef
from tfcompkit.systems.bridge.functionalize.rewrite import Functionalized
from tfcompkit.systems.bridge.gates import Config
from tfcompkit.systems.bridge.pipeline import Pipeline, Step
from tfcompkit.systems.bridge.registry import PassRegistry
from tfcompkit.systems.bridge.trip import Trip, imported
from tfcompkit.view.comparison import Comparison, described
from tfcompkit.view.inspector import entry, headline, plain_panel, section
from tfcompkit.view.recipes import variable_of
from tfcompkit.view.typed_values import as_code

MOST_LINES = 600
LONGEST_LINE = 300
MOST_NAMED = 5
DEVICE_SETS = {"none": "No set", "CPU": "CPU", "CPU,TPU": "CPU and TPU"}
SWITCHES = {
    "enable_mlir_bridge": ("Bridge on", "ConfigProto's enable_mlir_bridge"),
    "mlir_bridge_rollout": ("Rollout", "ConfigProto's mlir_bridge_rollout"),
    "flag": ("Flag", "The process-wide tf_mlir_enable_mlir_bridge, which overrides the two others"),
    "enable_mlir_graph_optimization": ("Optimize", "ConfigProto's enable_mlir_graph_optimization"),
    "graph_analysis": ("Found fit", "graph_analysis: the rollout policy finds the graph fit"),
    "tfr_library": ("TFR", "TF_MLIR_TFR_LIB_DIR is set. TensorFlow 2.22's wheel has no such pass"),
}
Staged = Bridge | Pipeline | Trip | Functionalized | Step


def start_of(staged: Staged) -> Program:
    if isinstance(staged, Bridge):
        program = staged.given or imported(staged.original)
        when = staged.situation.when
        return program if program.landmark("bridge") == when else program.with_landmark("bridge", when)
    if isinstance(staged, Step):
        return staged.before
    return staged.original if isinstance(staged, Pipeline) else imported(staged.original)


def whole_step(staged: Staged) -> Step:
    """All steps as one."""
    if isinstance(staged, Bridge):
        failed = staged.attempt.failed_step
        return Step("bridge", staged.steps[0].before, staged.attempt.program, error=failed.error if failed else "")
    return staged if isinstance(staged, Step) else Step("all", start_of(staged), staged.program)


def diff_lines(step: Step) -> list[str]:
    lines = [line[:LONGEST_LINE] for line in step.diff.splitlines()]
    return lines if len(lines) <= MOST_LINES else [*lines[:MOST_LINES], "..."]


def changes(step: Step) -> list[dict[str, Any]]:
    """A line for each kind of change to the ops, which names the first few."""
    if not step.changed:
        return []
    comparison = Comparison(step.before, step.after, [])
    return [entry(described(comparison, change, MOST_NAMED, "\u2192")) for change in comparison.changes]


def _plain(texts: Sequence[object]) -> list[dict[str, Any]]:
    return [entry(str(text).removeprefix("warning: ")) for text in texts]


def _with_gates(situation: Situation, gates: Mapping[str, Any]) -> Situation:
    for name, value in gates.items():
        if name == "devices":
            situation = situation._replace(devices=device_types(None if value == "none" else value))
        elif name == "session":
            situation = situation._replace(session=bool(value))
        else:
            checked_config({name: value})
            situation = situation._replace(config=replace(situation.config, **{name: value}))
    return situation


class Passes:
    """With no pipeline of the user's, it shows the bridge. `gates` has the settings that were changed here."""

    def __init__(self, given: Bridge | Pipeline | None = None, program: Program | None = None) -> None:
        self.result = given
        self.program = program
        self.refusal = ""
        self.functions = given.passes if isinstance(given, Pipeline) else None
        usual = Situation(["CPU", "TPU"], Config(enable_mlir_bridge=True), False, "today", PassRegistry(), True)
        self.situation = self._first_situation = given.situation if isinstance(given, Bridge) else usual
        self.gates: Mapping[str, Any] = {}
        self._is_stale = False
        self._chosen: tuple[str, int] | None = None

    def _step_keys(self) -> list[tuple[str, int]]:
        """Steps come and go with the version and the gates, so each is known by its name and how often that came."""
        names = [step.name for step in self.result.steps] if self.result else []
        return [(name, names[:number].count(name)) for number, name in enumerate(names)]

    @property
    def number(self) -> int:
        """Of the chosen step, or -1 for all as one."""
        keys = self._step_keys()
        return keys.index(self._chosen) if self._chosen in keys else -1

    def adopt(self, gates: Mapping[str, Any]) -> None:
        if gates != self.gates:
            self.situation = _with_gates(self._first_situation, gates)
            self.gates = gates
            self._is_stale = True

    def follow(self, program: Program) -> None:
        if program is self.program and not self._is_stale:
            return
        old = self.program
        same_graph = old and old.structure is program.structure and old.attribute_sets is program.attribute_sets
        self.program = program
        self.refusal = ""
        self._is_stale = False
        try:
            if self.functions is not None:
                self.result = Pipeline(program, self.functions)
            else:
                graph = self.result.original if isinstance(self.result, Bridge) and same_graph else to_graphdef(program)
                self.result = Bridge(graph, self.situation._replace(when=program.landmark("bridge")), program)
        except InputError as error:
            self.result = None
            self.refusal = error.message

    def act(self, name: str, value: Any) -> None:
        assert self.program
        if name == "step":
            self._chosen = dict(enumerate(self._step_keys())).get(int(value))
        elif _with_gates(self.situation, {name: value}) != self.situation:
            self.adopt({**self.gates, name: value})
            self.follow(self.program)

    def code(self, program: str) -> str:
        """An expression that gives the bridge's decision on a program."""
        devices, config, session, _, registry, as_tensorflow = self.situation
        options = {name: value for name, value in vars(config).items() if value != getattr(Config(), name)}
        options |= {name: True for name, is_on in (("session", session), ("as_tensorflow", as_tensorflow)) if is_on}
        arguments = [program, as_code(devices), *(f"{name}={value}" for name, value in options.items())]
        if own := variable_of(registry):
            arguments.append(f"passes={own}")
        return f"tk.bridge({', '.join(arguments)})"

    @property
    def step(self) -> Step:
        assert self.program
        if self.result is None:
            return Step("all", self.program, self.program)
        return whole_step(self.result) if self.number < 0 else self.result.steps[self.number]

    def bar(self) -> dict[str, Any]:
        whole = whole_step(self.result) if self.result else self.step
        steps = [{"number": -1, "name": "All steps", "status": whole.status}]
        for number, step in enumerate(self.result.steps if self.result else []):
            steps.append({"number": number, "name": step.name, "status": step.status})
        bridge = self._bridge_bar() if self.functions is None else None
        return {"number": self.number, "steps": steps, "diff": diff_lines(self.step), "bridge": bridge}

    def _bridge_bar(self) -> dict[str, Any]:
        devices = ",".join(self.situation.devices or ["none"])
        sets = DEVICE_SETS | {devices: DEVICE_SETS.get(devices, devices)}
        settings = []
        for name, (label, title) in SWITCHES.items():
            value = getattr(self.situation.config, name)
            may_be_unset = getattr(Config(), name) is None
            settings.append({"name": name, "label": label, "title": title, "value": value, "three": may_be_unset})
        return {"devices": devices, "sets": [*sets.items()], "session": self.situation.session, "settings": settings}

    def panel(self) -> dict[str, Any]:
        result = self.result
        sections = []
        values = []
        if result is None:
            sections.append(section("Passes", f"These cannot be run here: {self.refusal}", []))
        elif self.number >= 0:
            sections.append(section("Step", f"{self.step!r}.", changes(self.step)))
        elif self._chosen:
            sections.append(section("Step", f"There is no step {self._chosen[0]} now, so all steps are shown.", []))
        elif isinstance(result, Pipeline):
            sections.append(section("Passes", headline(result), _plain(result.steps)))
        if isinstance(result, Bridge):
            sections += _bridge_sections(result, self.step)
            values = _bridge_values(result)
        title = repr(whole_step(result).before if result else self.program).removeprefix("Program: ")
        return plain_panel(title, sections) | {"values": values}


def _bridge_sections(bridge: Bridge, shown: Step) -> list[dict[str, Any]]:
    why = bridge.why()
    trip = bridge.attempt
    sections = [section("Failure", f"{step!r}.", []) for step in bridge.steps if step.error and step is not shown]
    if trip.warnings:
        sections.append(section("Warnings", "", _plain(trip.warnings[:20])))
    sections.append(section("Decision", why.summary, _plain(why.steps)))
    if bridge.takes_trip:
        sections.append(section("Trip", f"{headline(trip).capitalize()}.", _plain(trip.changes())))
    return sections


def _bridge_values(bridge: Bridge) -> list[tuple[str, str]]:
    touched = {name[-2:]: value for name, value in bridge.gauges.items() if value is not None}
    gauges = [f"{version} bridge {'used' if value else 'off'}" for version, value in touched.items()]
    return [
        ("To flip it", "\n".join(f"\u2022 {flip}" for flip in bridge.why().flips) or "No single change would."),
        ("Usage gauges", ", ".join(gauges) or "Neither is touched"),
    ]
