"""Whether each of TensorFlow's own passes asks for the trip through MLIR. (mlir_bridge_pass.cc)"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from tfcompkit.formats.graphdef import schema
from tfcompkit.formats.graphdef.model import GraphDef
from tfcompkit.ir.placement import device_parts

DISABLED, ENABLED, FALLBACK = STATES = ("disabled", "enabled", "fallback")
DeviceSet = Sequence[str] | None  # device types; None is no device set at all


@dataclass(frozen=True)
class Config:
    """The first three are fields of `ConfigProto.experimental`. None means that a setting is left unspecified."""

    enable_mlir_bridge: bool = False
    mlir_bridge_rollout: bool | None = None
    enable_mlir_graph_optimization: bool = False
    flag: bool | None = None  # the process-wide tf_mlir_enable_mlir_bridge
    graph_analysis: bool = False  # the rollout policy finds the graph fit; the one in TensorFlow's wheel never does
    tfr_library: bool = False  # TF_MLIR_TFR_LIB_DIR is set


class Answer(NamedTuple):
    state: str
    reason: str

    def confirmed(self, reason: str) -> "Answer":
        return Answer(self.state, f"{self.reason}, and {reason}")

    def overruled(self, reason: str) -> "Answer":
        return Answer(DISABLED, f"{self.reason}, but {reason}")


def bridge(devices: DeviceSet, config: Config, graph: GraphDef, when: str) -> Answer:
    """The gate of the bridge for a function's graph. `when` is the setting of the January 2021 landmark."""
    answer = by_config(config, when, heeds_analysis=True)
    if answer.state == DISABLED:
        return answer
    if when != "today":
        return in_2021(answer, devices, when)
    if devices is None:
        return answer.overruled("there is no device set")
    if has_tpu(devices):
        return answer.confirmed("there is a TPU")
    if cause := replicated(graph) or compiled_on_server(graph):
        return answer.confirmed(cause)
    return answer.overruled("there is no TPU, and the graph is neither replicated nor compiled on a parameter server")


def v1_compat(devices: DeviceSet, config: Config, graph: GraphDef, when: str) -> Answer:
    """The gate of the bridge for a Session's graph."""
    answer = by_config(config, when, heeds_analysis=when == "today")
    if answer.state == DISABLED:
        return answer
    if when != "today":
        return in_2021(answer, devices, when)
    if cause := replicated(graph):
        return answer.confirmed(cause)
    return answer.overruled("no node in reach has _tpu_replicate")


def graph_optimization(devices: DeviceSet, config: Config, graph: GraphDef, when: str) -> Answer:
    return _if_set("enable_mlir_graph_optimization", config.enable_mlir_graph_optimization)


def tfr(devices: DeviceSet, config: Config, graph: GraphDef, when: str) -> Answer:
    return _if_set("TF_MLIR_TFR_LIB_DIR", config.tfr_library)


def _if_set(setting: str, is_set: bool) -> Answer:
    return Answer(ENABLED, f"{setting} is set") if is_set else Answer(DISABLED, f"{setting} is not set")


def by_config(config: Config, when: str, heeds_analysis: bool) -> Answer:
    """The user's wish is the first of three settings that is set."""
    settings = {
        "the process-wide flag": config.flag,
        "enable_mlir_bridge": config.enable_mlir_bridge or None,
        "mlir_bridge_rollout": config.mlir_bridge_rollout,
    }
    for setting, wish in settings.items():
        if wish is not None:
            return Answer(ENABLED, f"{setting} turns it on") if wish else Answer(DISABLED, f"{setting} turns it off")
    if not config.graph_analysis:
        return Answer(DISABLED, "no setting turns it on")
    if not heeds_analysis:
        return Answer(DISABLED, "it runs only when the user asks")
    return Answer(FALLBACK if when == "today" else ENABLED, "the rollout policy finds the graph fit")


def in_2021(answer: Answer, devices: DeviceSet, when: str) -> Answer:
    if when == "before":
        return answer.confirmed("it is not told which devices there are")
    if devices is None:
        return answer.confirmed("there is no device set to say otherwise")
    return answer.confirmed("there is a TPU") if has_tpu(devices) else answer.overruled("there is no TPU")


def has_tpu(devices: DeviceSet) -> bool:
    return "TPU" in (devices or ())


def replicated(graph: GraphDef) -> str:
    """Why it is, or "" if it is not."""
    for node, _ in _with_attribute(graph, "_tpu_replicate"):
        return f"{node.name} has _tpu_replicate"
    return ""


def compiled_on_server(graph: GraphDef) -> str:
    """Why it counts as compiled on a parameter server, or "" if it does not."""
    handles = [node for node in graph.main.nodes if node.op == "_Arg" and node.kind.outputs == ["resource"]]
    on_server = [node for node in handles if (device_parts(node.device) or {}).get("job") == "ps"]
    if on_server:
        for call, value in _with_attribute(graph, "_XlaMustCompile"):
            if call.op == "StatefulPartitionedCall" and value.b:
                return f"{call.name} must be compiled and {on_server[0].name} is on a parameter server"
    return ""


def _with_attribute(graph: GraphDef, key: str) -> Iterator[tuple[Any, Any]]:
    """The NodeDefs in reach that have an attribute, each with its value."""
    bodies = [function.node_def for function in graph.reachable_functions.values()]
    for node in chain(graph.message.node, *bodies):
        for data in node.attr:
            if key.encode() in data[:64]:  # an entry starts with its key, so few need decoding
                entry = schema.decoded("NodeDef_AttrEntry", data)
                if entry and entry.key == key:
                    yield node, entry.value
