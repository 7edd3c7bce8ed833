"""The decision for or against a trip, its reasons, and the trip itself. (mlir_graph_optimization_pass.cc)"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property
from typing import Any, NamedTuple

from tfcompkit.explain.why import Shown, listed, report
from tfcompkit.formats.graphdef.model import GraphDef
from tfcompkit.ir.errors import InputError, one_of
from tfcompkit.ir.facts import LANDMARKS
from tfcompkit.ir.placement import device_parts
from tfcompkit.ir.program import Program
from tfcompkit.systems.bridge import gates
from tfcompkit.systems.bridge.functionalize.rewrite import as_graphdef
from tfcompkit.systems.bridge.gates import DISABLED, ENABLED, Answer, Config, DeviceSet
from tfcompkit.systems.bridge.pipeline import Step
from tfcompkit.systems.bridge.registry import STANDARD, PassRegistry, Registered
from tfcompkit.systems.bridge.trip import Trip

RULE = (
    "Each registered pass is asked for its state. If all are disabled the graph is left untouched. Otherwise it is "
    "functionalized and imported into MLIR, the passes that are not disabled run, and it is exported again."
)
USUAL_DEVICES = ("CPU", "GPU", "TPU")
DATES = {"before": "before January 2021", "after": "just after January 2021", "today": "2.22"}


class Situation(NamedTuple):
    devices: DeviceSet
    config: Config
    session: bool
    when: str
    passes: PassRegistry
    as_tensorflow: bool = False

    def answers(self, graph: GraphDef) -> dict[str, tuple[Registered, Answer]]:
        asked = self.passes._asked(self.session, self.when)
        return {one.name: (one, one.state(self.devices, self.config, graph, self.when)) for one in asked}

    def takes_trip(self, graph: GraphDef) -> bool:
        return any(answer.state != DISABLED for _, answer in self.answers(graph).values())

    def neighbours(self) -> Iterator[tuple[str, "Situation"]]:
        """Those that differ in one thing."""
        if gates.has_tpu(self.devices):
            yield "remove the TPU", self._replace(devices=[kind for kind in self.devices or () if kind != "TPU"])
        else:
            yield "add a TPU", self._replace(devices=[*(self.devices or ["CPU"]), "TPU"])
        if self.devices is None:
            yield "give a device set with only a CPU", self._replace(devices=["CPU"])
        for field in fields(Config):
            if field.name != "graph_analysis":
                value = getattr(self.config, field.name)
                for other in [True, False] if value is None else [not value]:
                    yield f"set {field.name}={other}", self._replace(config=replace(self.config, **{field.name: other}))
        for when in (when for when in LANDMARKS["bridge"] if when != self.when):
            yield f"use TensorFlow {'as it was ' * (when != 'today')}{DATES[when]}", self._replace(when=when)


class Reasons(NamedTuple):
    """`steps` has each pass's reason, and `flips` each single change that would turn the decision round."""

    summary: str
    steps: list[str]
    flips: list[str]
    rule: str = RULE

    def to_dict(self) -> dict[str, Any]:
        return self._asdict()

    def __repr__(self) -> str:
        flips = f"To flip it: {'; or '.join(self.flips)}." if self.flips else "No single change would flip it."
        return report(
            self.summary, [f"- {step}" for step in self.steps], len(self.steps), [flips, f"Rule: {self.rule}"]
        )


class Bridge(Shown):
    """The decision is made at once, from the GraphDef alone. The trip is taken when `trip` or `graph` is asked for."""

    def __init__(self, graph: GraphDef, situation: Situation, given: Program | None = None) -> None:
        self.original, self._situation, self._given = graph, situation, given
        self._answers = situation.answers(graph)
        self._gauges = {one.gauge: None for one in STANDARD if one.gauge} | dict[str, bool | None]()
        self._failure: Exception | None = None

    @property
    def states(self) -> dict[str, str]:
        """For each pass that was asked, in order: "disabled", "enabled" or "fallback"."""
        return {name: answer.state for name, (_, answer) in self._answers.items()}

    @property
    def takes_trip(self) -> bool:
        return any(state != DISABLED for state in self.states.values())

    def why(self, name: str | None = None) -> Reasons:
        """Why the trip is or is not taken, or why one pass has its state."""
        graph, others = self.original, self._situation.neighbours()
        steps = {
            key: f"{key} is {a.state.replace('fallback', 'enabled with fallback')}: {a.reason}"
            for key, (_, a) in self._answers.items()
        }
        if name is not None:
            one_of(name, steps, "a pass that was asked")
            flips = [
                words
                for words, other in others
                if name in (found := other.answers(graph)) and found[name][1].state != self.states[name]
            ]
            return Reasons(f"{steps[name]}.", [], flips)
        flips = [words for words, other in others if other.takes_trip(graph) != self.takes_trip]
        wanting = [key for key, state in self.states.items() if state != DISABLED]
        summary = f"The graph goes through MLIR, for the sake of {listed(wanting)}."
        if self._situation.session and self._situation.config.enable_mlir_graph_optimization:
            steps[""] = "graph_optimization is not asked about a Session's graph"
        return Reasons(
            summary if wanting else "The graph is left untouched: every pass is disabled.", [*steps.values()], flips
        )

    def _has_work(self) -> bool:
        devices, graph, is_today = self._situation.devices, self.original, self._situation.when == "today"
        return gates.has_tpu(devices) or (is_today and bool(gates.replicated(graph) or gates.compiled_on_server(graph)))

    def _run_passes(self, program: Program) -> tuple[Sequence[Step], bool]:
        steps, succeeded, is_today = list[Step](), False, self._situation.when == "today"
        for name, (one, answer) in self._answers.items():
            if answer.state == DISABLED:
                steps.append(Step(name, program, program, f"It is disabled: {answer.reason}", ran=False))
                self._gauges |= {one.gauge: False} if one.gauge and not is_today and not self._is_wanted(one) else {}
                continue
            try:
                own = list(one.run(program, self._has_work()))
            except Exception as error:  # a pass of the user's may fail in any way
                steps.append(Step(name, program, program, error=str(getattr(error, "message", error)) or repr(error)))
                if answer.state == ENABLED:
                    self._failure = error
                    return steps, False
                continue
            self._gauges |= {one.gauge: True} if one.gauge and self._has_work() else {}
            steps, program, succeeded = steps + own, own[-1].after, True
        is_idle = self._situation.session and is_today and not any(step.changed for step in steps)
        return steps, succeeded and not is_idle

    def _is_wanted(self, one: Registered) -> bool:
        """In 2021 every pass was run once the trip was taken, and asked itself again, with no device set."""
        return one.state(None, self._situation.config, self.original, self._situation.when).state != DISABLED

    @cached_property
    def _trip(self) -> Trip:
        trip = Trip(self.original, self._run_passes if self.takes_trip else None, self._situation.as_tensorflow)
        self._failure = self._failure or (trip._error if ENABLED in self.states.values() else None)
        return trip

    @property
    def steps(self) -> list[Step]:
        """Each stage of the trip, up to any that fails."""
        return self._trip.steps

    @property
    def trip(self) -> Trip:
        """What the trip changed. It raises the error of an enabled pass, or of the import for one."""
        if self._trip and self._failure:
            raise self._failure
        return self._trip

    @property
    def graph(self) -> GraphDef:
        """What TensorFlow goes on with: `original` itself, if there was no trip."""
        return self.trip.graph

    @property
    def program(self) -> Program:
        return self.trip.program

    @property
    def gauges(self) -> dict[str, bool | None]:
        """TensorFlow's two gauges of the bridge's use, after this graph. None if one was not touched."""
        return self._gauges.copy() if self._trip else {}

    def rows(self) -> list[dict[str, object]]:
        """One dict per pass that was asked, as `pandas.DataFrame` takes them."""
        return [
            {"pass": name, "priority": one.priority, **answer._asdict()}
            for name, (one, answer) in self._answers.items()
        ]

    def __repr__(self) -> str:
        heading = f"Bridge: {'the graph goes through MLIR' if self.takes_trip else 'the graph is left untouched'}"
        has_own = any(one not in STANDARD and answer.state != DISABLED for one, answer in self._answers.values())
        failures = [f"warning: {step!r}" for step in self.steps if step.error] if has_own else []
        return report(heading, lines := self.why().steps, len(lines), failures)


def device_types(devices: object) -> DeviceSet:
    if devices is None:
        return None
    names = (
        devices.split(",")
        if isinstance(devices, str)
        else list(devices)
        if isinstance(devices, Iterable)
        else [devices]
    )
    types = [
        (device_parts(n) or {}).get("type") if n[:1] == "/" else n.strip().partition(":")[0].upper()
        for n in map(str, names)
    ]
    for name, kind in zip(names, types):
        if not isinstance(name, str) or not kind or not kind.isidentifier():
            raise InputError(
                f"{name!r} is not a device: expected a type such as 'TPU', or a name such as '/device:TPU:0'"
            )
        if len(kind) == 3 and kind not in USUAL_DEVICES and sorted(kind) in map(sorted, USUAL_DEVICES):
            one_of(kind, USUAL_DEVICES, "a device type")
    return [*dict.fromkeys(map(str, types))]


def checked_config(settings: Mapping[str, object]) -> Config:
    defaults = vars(Config())
    for name, value in settings.items():
        one_of(name, defaults, "a setting of the bridge")
        one_of(value, (True, False, *[None] * (defaults[name] is None)), f"a value of {name}")
    return Config(**settings)  # type: ignore[arg-type]


def bridge(
    graph: object,
    devices: Iterable[str] | None = ("CPU",),
    *,
    session: bool = False,
    landmark: str | None = None,
    passes: PassRegistry | None = None,
    as_tensorflow: bool = False,
    **config: bool | None,
) -> Bridge:
    """Decide, as TensorFlow does, whether a graph takes the round trip through MLIR.

    `graph` is a program, or anything that `read_graphdef` takes. `devices` lists types or names, and None is no device
    set at all. The graph is a function's, or with `session` that of a v1 Session. `landmark` is "before" or "after" the
    January 2021 change; by default the program's, or "today". A trip that could change results fails, unless
    `as_tensorflow` is set: see `round_trip`.

    The config: `enable_mlir_bridge`, `mlir_bridge_rollout`, `enable_mlir_graph_optimization`, the process-wide `flag`,
    `graph_analysis` (the rollout policy finds the graph fit) and `tfr_library` (TF_MLIR_TFR_LIB_DIR is set).

    >>> import tfcompkit as tk
    >>> program = tk.example("v1_control_flow.graph")
    >>> [tk.bridge(program, enable_mlir_bridge=True, landmark=when).takes_trip for when in ("before", "after")]
    [True, False]
    """
    given = graph if isinstance(graph, Program) else None
    graph_def = as_graphdef(graph)
    when = landmark or graph_def.library.facts.when("bridge")
    one_of(when, LANDMARKS["bridge"], "a setting of the bridge landmark")
    if not isinstance(passes, PassRegistry | None):
        raise InputError(f"passes is a {type(passes).__name__}: expected a PassRegistry")
    registry = passes or PassRegistry()
    situation = Situation(device_types(devices), checked_config(config), bool(session), when, registry, as_tensorflow)
    return Bridge(graph_def, situation, given)
