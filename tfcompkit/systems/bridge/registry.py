"""The passes that may ask for a trip through MLIR: TensorFlow's own, and the user's."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

from tfcompkit.formats.graphdef.model import GraphDef
from tfcompkit.ir.errors import InputError, one_of
from tfcompkit.ir.program import Program
from tfcompkit.systems.bridge import gates
from tfcompkit.systems.bridge.gates import DISABLED, ENABLED, FALLBACK, Answer, Config, DeviceSet
from tfcompkit.systems.bridge.pipeline import Step, applied, name_of
from tfcompkit.systems.devices.result import devices
from tfcompkit.systems.pruning.result import prune

F = TypeVar("F", bound=Callable[[Program], Any])
TPU_OPS = tuple(
    f"tf.TPU{name}" for name in ("ReplicateMetadata", "CompilationResult", "ReplicatedInput", "ReplicatedOutput")
)


class Registered(NamedTuple):
    """`run` is also told whether there is anything for a bridge to do."""

    name: str
    priority: int
    session: bool
    state: Callable[[DeviceSet, Config, GraphDef, str], Answer]
    run: Callable[[Program, bool], Iterator[Step]]
    gauge: str = ""


def _bridge(name: str, session: bool, state: Any) -> Registered:
    def run(program: Program, has_work: bool) -> Iterator[Step]:
        if not has_work:
            yield Step(name, program, program, "It sees no TPU, and does nothing")
            return
        yield (pruned := applied(lambda given: prune(given, preserve=TPU_OPS), program, f"{name}: prune"))
        yield applied(devices, pruned.after, f"{name}: devices")

    return Registered(name, 10, session, state, run, f"enable_mlir_bridge_gauge_v{2 - session}")


def _gate_only(name: str, priority: int, state: Any) -> Registered:
    def run(program: Program, _: bool) -> Iterator[Step]:
        yield Step(name, program, program, "Only its gate is modelled, not its rewrites")

    return Registered(name, priority, False, state, run)


TFR = _gate_only("tfr", -1, gates.tfr)
STANDARD = (
    TFR,
    _gate_only("graph_optimization", 0, gates.graph_optimization),
    _bridge("bridge", False, gates.bridge),
    _bridge("v1_compat", True, gates.v1_compat),
)


class PassRegistry:
    """TensorFlow's passes for functions and for Session graphs, to which you can add your own. Give it to `bridge`.

    >>> import tfcompkit as tk
    >>> passes = tk.PassRegistry()
    >>> @passes.register(priority=5, state=lambda devices, config, graph: "GPU" in devices)
    ... def tidy(program):
    ...     return tk.prune(program)
    >>> tk.bridge(tk.Builder().build(), ["CPU", "GPU"], passes=passes).states
    {'graph_optimization': 'disabled', 'tidy': 'enabled', 'bridge': 'disabled'}
    """

    def __init__(self) -> None:
        self._passes = [*STANDARD]

    def register(self, *, priority: int, state: Any = ENABLED, session: bool = False) -> Callable[[F], F]:
        """Decorate a function that takes a program and gives one. The lowest priority runs first; the bridge has 10.

        `state` is "enabled", "disabled" or "fallback" (a failure is dropped), or a function of the device types (None
        if there is no set), the config and the GraphDef that gives one of those, or a bool. With `session` the pass is
        for a Session's graph. A pass takes the place of an earlier one of its name.
        """
        if type(priority) is not int:
            raise InputError(f"the priority is {priority!r}: expected a whole number")

        def add(function: F) -> F:
            name = name_of(function)

            def answer(devices: DeviceSet, config: Config, graph: GraphDef, when: str) -> Answer:
                given = state(None if when == "before" else devices, config, graph) if callable(state) else state
                given = {True: ENABLED, False: DISABLED}[given] if isinstance(given, bool) else given
                one_of(given, gates.STATES, f"a state of the pass {name}")
                return Answer(ENABLED if given == FALLBACK and when != "today" else given, "its own gate says so")

            others = [other for other in self._passes if (other.name, other.session) != (name, session)]
            if rivals := [other for other in others if (other.priority, other.session) == (priority, session)]:
                raise InputError(f"{rivals[0].name} has the priority {priority}: expected another one for {name}")
            run = lambda program, _: iter([applied(function, program, name)])  # noqa: E731
            self._passes = [*others, Registered(name, priority, session, answer, run)]
            return function

        return add

    def _asked(self, session: bool, when: str) -> list[Registered]:
        """Today's wheel does not link the TFR pass in."""
        chosen = [one for one in self._passes if one.session == session and not (one is TFR and when == "today")]
        return sorted(chosen, key=lambda one: one.priority)

    def __repr__(self) -> str:
        return f"PassRegistry: {', '.join(one.name for one in sorted(self._passes, key=lambda one: one[2:0:-1]))}"
