"""The decision for or against a trip, its reasons, and the trip itself. (mlir_graph_optimization_pass.cc)"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from tfcompkit.explain.why import Shown, listed, report
from tfcompkit.formats.graphdef.model import GraphDef
from tfcompkit.ir.errors import InputError, one_of
from tfcompkit.ir.facts import LANDMARKS
from tfcompkit.ir.placement import device_parts
from tfcompkit.ir.program import Program
from tfcompkit.systems.bridge import gates
from tfcompkit.systems.bridge.clustering.result import Clusters
from tfcompkit.systems.bridge.functionalize.rewrite import as_graphdef
from tfcompkit.systems.bridge.gates import DISABLED, ENABLED, FALLBACK, Answer, Config, DeviceSet
from tfcompkit.systems.bridge.pipeline import Step
from tfcompkit.systems.bridge.registry import STANDARD, PassRegistry, Registered
from tfcompkit.systems.bridge.trip import Outcome, Trip

RULE = (
    "Each registered pass is asked for its state. If all are disabled the graph is left untouched. Otherwise it is "
    "functionalized and imported into MLIR, the passes that are not disabled run, and it is exported again."
)
USUAL_DEVICES = ("CPU", "GPU", "TPU")
VERSIONS = {"before": "as it was before January 2021", "after": "as it was just after January 2021", "today": "2.22"}


class Situation(NamedTuple):
    """All but the graph that the decision depends on."""

    devices: DeviceSet
    config: Config
    session: bool
    when: str
    passes: PassRegistry
    as_tensorflow: bool = False

    @property
    def asked(self) -> list[Registered]:
        return self.passes.asked(self.session, self.when)

    def answers(self, graph: GraphDef) -> dict[str, Answer]:
        return {one.name: one.gate(self.devices, self.config, graph, self.when) for one in self.asked}

    def takes_trip(self, graph: GraphDef) -> bool:
        return any(answer.state != DISABLED for answer in self.answers(graph).values())

    def has_work(self, graph: GraphDef) -> bool:
        """Whether a bridge that runs finds anything to do."""
        if gates.has_tpu(self.devices):
            return True
        return self.when == "today" and bool(gates.replicated(graph) or gates.compiled_on_server(graph))

    def neighbours(self) -> Iterator[tuple[str, "Situation"]]:
        """Those that differ in one thing, each with that change in words."""
        if gates.has_tpu(self.devices):
            yield "remove the TPU", self._replace(devices=[kind for kind in self.devices or () if kind != "TPU"])
        else:
            yield "add a TPU", self._replace(devices=[*(self.devices or ["CPU"]), "TPU"])
        if self.devices is None:
            yield "give a device set with only a CPU", self._replace(devices=["CPU"])
        for name, value in vars(self.config).items():
            for other in (True, False):
                if other != value and name != "graph_analysis":
                    yield f"set {name}={other}", self._replace(config=replace(self.config, **{name: other}))
        for when in LANDMARKS["bridge"]:
            if when != self.when:
                yield f"use TensorFlow {VERSIONS[when]}", self._replace(when=when)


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
        lines = [f"- {step}" for step in self.steps]
        return report(self.summary, lines, len(lines), [flips, f"Rule: {self.rule}"])


class Bridge(Shown):
    """The decision is made at once, from the GraphDef alone. The trip is taken when `trip` or `graph` is asked for."""

    def __init__(self, graph: GraphDef, situation: Situation, given: Program | None = None) -> None:
        self.original = graph
        self.situation = situation
        self.given = given  # the program that `graph` was exported from
        self._asked = situation.asked
        self._answers = situation.answers(graph)

    @property
    def states(self) -> dict[str, str]:
        """For each pass that was asked, in order: "disabled", "enabled" or "fallback"."""
        return {name: answer.state for name, answer in self._answers.items()}

    @property
    def takes_trip(self) -> bool:
        return any(state != DISABLED for state in self.states.values())

    def why(self, name: str | None = None) -> Reasons:
        """Why the trip is or is not taken, or why one pass has its state."""
        if name is not None:
            return self._why_of_pass(name)
        steps = [self._reason(name) for name in self._answers]
        if self.situation.session and self.situation.config.enable_mlir_graph_optimization:
            steps.append("graph_optimization is not asked about a Session's graph")
        neighbours = self.situation.neighbours()
        flips = [change for change, other in neighbours if other.takes_trip(self.original) != self.takes_trip]
        if wanting := [name for name, state in self.states.items() if state != DISABLED]:
            return Reasons(f"The graph goes through MLIR, for the sake of {listed(wanting)}.", steps, flips)
        return Reasons("The graph is left untouched: every pass is disabled.", steps, flips)

    def _why_of_pass(self, name: str) -> Reasons:
        one_of(name, self._answers, "a pass that was asked")
        flips = []
        for change, other in self.situation.neighbours():
            answer = other.answers(self.original).get(name)
            if answer and answer.state != self.states[name]:
                flips.append(change)
        return Reasons(f"{self._reason(name)}.", [], flips)

    def _reason(self, name: str) -> str:
        state, reason = self._answers[name]
        return f"{name} is {'enabled with fallback' if state == FALLBACK else state}: {reason}"

    def _run_passes(self, program: Program) -> Outcome:
        situation = self.situation
        has_work = situation.has_work(self.original)
        steps: list[Step] = []
        gauges: dict[str, bool] = {}
        succeeded = False
        for one in self._asked:
            state, reason = self._answers[one.name]
            if state == DISABLED:
                steps.append(Step(one.name, program, program, f"It is disabled: {reason}", ran=False))
                if one.gauge and self._reports_being_off(one):
                    gauges[one.gauge] = False
                continue
            try:
                steps += one.run(one.name, program, has_work, situation.as_tensorflow)
            except Exception as error:  # a pass of the user's may fail in any way
                message = str(getattr(error, "message", error)) or repr(error)
                steps.append(Step(one.name, program, program, error=message))
                if state == ENABLED:
                    return Outcome(steps, False, gauges, error)
                continue
            program = steps[-1].after
            succeeded = True
            if one.gauge and has_work:
                gauges[one.gauge] = True
        is_idle = situation.session and situation.when == "today" and not any(step.changed for step in steps)
        return Outcome(steps, succeeded and not is_idle, gauges)

    def _reports_being_off(self, one: Registered) -> bool:
        """In 2021 every pass was run once the trip was taken, and asked itself again, with no device set."""
        when = self.situation.when
        return when != "today" and one.gate(None, self.situation.config, self.original, when).state == DISABLED

    @cached_property
    def attempt(self) -> Trip:
        """The trip as far as it got. Unlike `trip`, it raises no failure."""
        return Trip(self.original, self._run_passes if self.takes_trip else None, self.situation.as_tensorflow)

    @property
    def failure(self) -> Exception | None:
        """The error of an enabled pass, or of the import for one."""
        if ENABLED not in self.states.values():
            return None
        return self.attempt.import_error or self.attempt.outcome.failure

    @property
    def steps(self) -> list[Step]:
        """Each stage of the trip, up to any that fails."""
        return self.attempt.steps

    @property
    def trip(self) -> Trip:
        """What the trip changed. It raises any `failure`."""
        if self.failure:
            raise self.failure
        return self.attempt

    @property
    def graph(self) -> GraphDef:
        """What TensorFlow goes on with: `original` itself, if there was no trip."""
        return self.trip.graph

    @property
    def program(self) -> Program:
        return self.trip.program

    @property
    def clusters(self) -> Clusters | None:
        """The TPU clusters that the bridge formed on the way; None if it did not run, or found no TPU metadata."""
        return next((step.result for step in self.trip.outcome.steps if isinstance(step.result, Clusters)), None)

    @property
    def gauges(self) -> dict[str, bool | None]:
        """TensorFlow's two gauges of the bridge's use, after this graph. None if one was not touched."""
        return {one.gauge: self.attempt.outcome.gauges.get(one.gauge) for one in STANDARD if one.gauge}

    def rows(self) -> list[dict[str, object]]:
        """One dict per pass that was asked, as `pandas.DataFrame` takes them."""
        return [
            {"pass": one.name, "priority": one.priority, **self._answers[one.name]._asdict()} for one in self._asked
        ]

    def __repr__(self) -> str:
        heading = "the graph goes through MLIR" if self.takes_trip else "the graph is left untouched"
        runs_own = any(one not in STANDARD and self.states[one.name] != DISABLED for one in self._asked)
        failures = [f"warning: {step!r}" for step in self.steps if step.error] if runs_own else []
        lines = self.why().steps
        return report(f"Bridge: {heading}", lines, len(lines), failures)


def device_types(devices: object) -> DeviceSet:
    if devices is None:
        return None
    if isinstance(devices, str):
        devices = devices.split(",")
    names = devices if isinstance(devices, Iterable) else [devices]
    return list(dict.fromkeys(map(_device_type, names)))


def _device_type(name: object) -> str:
    kind = ""
    if isinstance(name, str) and name.startswith("/"):
        kind = (device_parts(name) or {}).get("type", "")
    elif isinstance(name, str):
        kind = name.strip().partition(":")[0].upper()
    if not kind.isidentifier():
        raise InputError(f"{name!r} is not a device: expected a type such as 'TPU', or a name such as '/device:TPU:0'")
    if sorted(kind) in map(sorted, USUAL_DEVICES):  # the same letters in another order are a slip
        one_of(kind, USUAL_DEVICES, "a device type")
    return kind


def checked_config(settings: Mapping[str, object]) -> Config:
    defaults = vars(Config())
    for name, value in settings.items():
        one_of(name, defaults, "a setting of the bridge")
        choices = (True, False, None) if defaults[name] is None else (True, False)
        one_of(value, choices, f"a value of {name}")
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
