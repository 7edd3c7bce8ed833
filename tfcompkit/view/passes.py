"""The workbench's Passes view: the steps of a pipeline or of the bridge, and the settings that decide them."""

from collections.abc import Sequence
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
from tfcompkit.view.inspector import section

MOST_LINES, LONGEST_LINE = 600, 300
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
        program, when = staged.given or imported(staged.original), staged.situation.when
        return program if program.landmark("bridge") == when else program.with_landmark("bridge", when)
    return (
        staged.before
        if isinstance(staged, Step)
        else staged.original
        if isinstance(staged, Pipeline)
        else imported(staged.original)
    )


def whole_step(staged: Staged) -> Step:
    """All steps as one."""
    if isinstance(staged, Bridge):
        failed = staged.attempt.failed_step
        return Step("bridge", staged.steps[0].before, staged.attempt.program, error=failed.error if failed else "")
    return staged if isinstance(staged, Step) else Step("all", start_of(staged), staged.program)


def diff_lines(step: Step) -> list[str]:
    lines = step.diff.splitlines()
    return [line[:LONGEST_LINE] for line in lines[:MOST_LINES]] + ["..."] * (len(lines) > MOST_LINES)


def _plain(texts: Sequence[object]) -> list[dict[str, Any]]:
    return [{"text": str(text).removeprefix("warning: "), "place": "", "python": ""} for text in texts]


class Passes:
    """With no pipeline of the user's, it shows the bridge. `number` is the chosen step, or -1 for all as one."""

    def __init__(self, given: Bridge | Pipeline | None = None, program: Program | None = None) -> None:
        self.result, self.program, self.number, self.refusal = given, program, -1, ""
        self.functions = given.passes if isinstance(given, Pipeline) else None
        usual = Situation(["CPU", "TPU"], Config(enable_mlir_bridge=True), False, "today", PassRegistry(), True)
        self.situation = given.situation if isinstance(given, Bridge) else usual

    def follow(self, program: Program, anew: bool = False) -> None:
        if program is self.program and not anew:
            return
        old, self.program, self.refusal = self.program, program, ""
        same_graph = (
            old is not None and old.structure is program.structure and old.attribute_sets is program.attribute_sets
        )
        try:
            if self.functions is not None:
                self.result = Pipeline(program, self.functions)
            else:
                graph = self.result.original if isinstance(self.result, Bridge) and same_graph else to_graphdef(program)
                self.result = Bridge(graph, self.situation._replace(when=program.landmark("bridge")), program)
            self.number = self.number if self.number < len(self.result.steps) else -1
        except InputError as error:
            self.result, self.refusal, self.number = None, error.message, -1

    def act(self, name: str, value: Any) -> None:
        if name == "step":
            self.number = int(value)
            return
        if name == "devices":
            self.situation = self.situation._replace(devices=device_types(None if value == "none" else value))
        elif name == "session":
            self.situation = self.situation._replace(session=bool(value))
        else:
            checked_config({name: value})
            self.situation = self.situation._replace(config=replace(self.situation.config, **{name: value}))
        assert self.program
        self.number = -1
        self.follow(self.program, anew=True)

    @property
    def step(self) -> Step:
        assert self.program
        if self.result is None:
            return Step("all", self.program, self.program)
        return whole_step(self.result) if self.number < 0 else self.result.steps[self.number]

    def bar(self) -> dict[str, Any]:
        steps = [self.step] if self.result is None else [whole_step(self.result), *self.result.steps]
        found: dict[str, Any] = {
            "number": self.number,
            "steps": [
                {"number": n - 1, "name": step.name if n else "All steps", "status": step.status}
                for n, step in enumerate(steps)
            ],
            "diff": diff_lines(self.step),
            "bridge": None,
        }
        if self.functions is None:
            devices, config = ",".join(self.situation.devices or ["none"]), self.situation.config
            found["bridge"] = {
                "devices": devices,
                "sets": [*(DEVICE_SETS | {devices: DEVICE_SETS.get(devices, devices)}).items()],
                "session": self.situation.session,
                "settings": [
                    {"name": name, "label": label, "title": title, "value": getattr(config, name)}
                    | {"three": getattr(Config(), name) is None}
                    for name, (label, title) in SWITCHES.items()
                ],
            }
        return found

    def panel(self) -> dict[str, Any]:
        result, step = self.result, self.step
        sections, values = list[dict[str, Any]](), list[tuple[str, str]]()
        if result is None:
            sections.append(section("Passes", f"These cannot be run here: {self.refusal}", []))
        elif self.number >= 0:
            sections.append(section("Step", f"{step!r}.", []))
        elif isinstance(result, Pipeline):
            sections.append(section("Passes", repr(result).partition("\n")[0].partition(": ")[2], _plain(result.steps)))
        if isinstance(result, Bridge):
            why, trip = result.why(), result.attempt
            sections += [
                section("Failure", f"{failed!r}.", []) for failed in result.steps if failed.error and failed is not step
            ]
            sections += [section("Warnings", "", _plain(trip.warnings[:20]))] * bool(trip.warnings)
            sections.append(section("Decision", why.summary, _plain(why.steps)))
            sections += [
                section(
                    "Trip", repr(trip).partition("\n")[0].partition(": ")[2].capitalize() + ".", _plain(trip.changes())
                )
            ] * result.takes_trip
            gauges = [
                f"{name[-2:]} bridge {'used' if value else 'off'}"
                for name, value in result.gauges.items()
                if value is not None
            ]
            values = [
                ("To flip it", "\n".join(f"\u2022 {flip}" for flip in why.flips) or "No single change would."),
                ("Usage gauges", ", ".join(gauges) or "Neither is touched"),
            ]
        title = repr(whole_step(result).before if result else self.program).removeprefix("Program: ")
        return {
            "title": title,
            "subtitle": "",
            "properties": [],
            "sections": sections,
            "warnings": [],
            "controls": {},
            "values": values,
        }
