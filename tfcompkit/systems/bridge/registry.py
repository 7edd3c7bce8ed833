"""The passes that may ask for a trip through MLIR: TensorFlow's own, and the user's."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from tfcompkit.formats.graphdef.model import GraphDef
from tfcompkit.ir.errors import InputError, one_of
from tfcompkit.ir.program import Program
from tfcompkit.systems.bridge import gates
from tfcompkit.systems.bridge.clustering.result import cluster
from tfcompkit.systems.bridge.clustering.witness import METADATA, TPU_OPS
from tfcompkit.systems.bridge.gates import DISABLED, ENABLED, FALLBACK, Answer, Config, DeviceSet
from tfcompkit.systems.bridge.pipeline import Step, applied, first_line, name_of
from tfcompkit.systems.devices.result import devices
from tfcompkit.systems.pruning.result import prune

F = TypeVar("F", bound=Callable[[Program], Any])
NO_REWRITE = "Compiling a cluster for a TPU is not modelled, so the graph goes on with its ops only marked"


class Registered(NamedTuple):
    """`run` is also told whether there is anything for a bridge to do, and whether to do just as TensorFlow does."""

    name: str
    priority: int
    gate: Callable[[DeviceSet, Config, GraphDef, str], Answer]
    run: Callable[[str, Program, bool, bool], list[Step]]
    session: bool = False  # it is for a Session's graph, and not a function's
    gauge: str = ""


def _run_bridge(name: str, program: Program, has_work: bool, as_tensorflow: bool) -> list[Step]:
    if not has_work:
        return [Step(name, program, program, "It sees no TPU, and does nothing")]
    pruned = applied(partial(prune, preserve=TPU_OPS), program, f"{name}: prune")
    placed = applied(devices, pruned.after, f"{name}: devices")
    program = placed.after
    if not program.structure.is_a(METADATA).any():
        return [pruned, placed]
    clusters = cluster(program, as_tensorflow=as_tensorflow)
    return [
        pruned,
        placed,
        Step(
            f"{name}: coarsen",
            program,
            clusters.coarsened,
            "Islands are merged, so that their ops share a block",
        ),
        Step(f"{name}: cluster", clusters.coarsened, clusters.program, first_line(clusters), result=clusters),
        Step(f"{name}: rewrite", program, program, NO_REWRITE, ran=False),
    ]


def _run_nothing(name: str, program: Program, has_work: bool, as_tensorflow: bool) -> list[Step]:
    return [Step(name, program, program, "Only its gate is modelled, not its rewrites")]


TFR = Registered("tfr", -1, gates.tfr, _run_nothing)
STANDARD = (
    TFR,
    Registered("graph_optimization", 0, gates.graph_optimization, _run_nothing),
    Registered("bridge", 10, gates.bridge, _run_bridge, gauge="enable_mlir_bridge_gauge_v2"),
    Registered("v1_compat", 10, gates.v1_compat, _run_bridge, session=True, gauge="enable_mlir_bridge_gauge_v1"),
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
            others = [other for other in self._passes if (other.name, other.session) != (name, session)]
            for other in others:
                if (other.priority, other.session) == (priority, session):
                    raise InputError(f"{other.name} has the priority {priority}: expected another one for {name}")

            def run(name: str, program: Program, has_work: bool, as_tensorflow: bool) -> list[Step]:
                return [applied(function, program, name)]

            self._passes = [*others, Registered(name, priority, partial(_own_gate, name, state), run, session)]
            self._passes.sort(key=lambda one: (one.session, one.priority))
            return function

        return add

    def asked(self, session: bool, when: str) -> list[Registered]:
        """The passes whose state decides, in order. Today's wheel does not link the TFR pass in."""
        return [one for one in self._passes if one.session == session and not (one is TFR and when == "today")]

    def __repr__(self) -> str:
        return f"PassRegistry: {', '.join(one.name for one in self._passes)}"


def _own_gate(name: str, state: Any, devices: DeviceSet, config: Config, graph: GraphDef, when: str) -> Answer:
    if callable(state):
        state = state(None if when == "before" else devices, config, graph)
    if isinstance(state, bool):
        state = ENABLED if state else DISABLED
    one_of(state, gates.STATES, f"a state of the pass {name}")
    if state == FALLBACK and when != "today":  # there was no such state yet
        state = ENABLED
    return Answer(state, "its own gate says so")
