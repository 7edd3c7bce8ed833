"""Whether each of TensorFlow's own passes asks for the trip through MLIR. (mlir_bridge_pass.cc)"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tfcompkit.formats.graphdef import schema
from tfcompkit.formats.graphdef.model import GraphDef
from tfcompkit.ir.placement import device_parts

DISABLED, ENABLED, FALLBACK = STATES = ("disabled", "enabled", "fallback")
DeviceSet = Sequence[str] | None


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


def wish(config: Config) -> tuple[bool | None, str]:
    """What the user asks for, and the setting that says so."""
    settings = {
        "the process-wide flag": config.flag,
        "enable_mlir_bridge": config.enable_mlir_bridge or None,
        "mlir_bridge_rollout": config.mlir_bridge_rollout,
    }
    return next(((value, name) for name, value in settings.items() if value is not None), (None, ""))


def has_tpu(devices: DeviceSet) -> bool:
    return "TPU" in (devices or ())


def _marked(graph: GraphDef, key: str) -> Iterator[tuple[Any, Any]]:
    """The NodeDefs in reach that have an attribute, and its value."""
    for definitions in (graph.message.node, *(function.node_def for function in graph.reachable_functions.values())):
        for node in definitions:
            for data in node.attr:
                if (
                    key.encode() in data[:64]
                    and (entry := schema.decoded("NodeDef_AttrEntry", data))
                    and entry.key == key
                ):
                    yield node, entry.value


def replicated(graph: GraphDef) -> str:
    """Why it is, or "" if it is not."""
    return next((f"{node.name} has _tpu_replicate" for node, _ in _marked(graph, "_tpu_replicate")), "")


def compiled_on_server(graph: GraphDef) -> str:
    """Why it counts as compiled on a parameter server, or "" if it does not."""
    handles = [node for node in graph.main.nodes if node.op == "_Arg" and node.kind.outputs == ["resource"]]
    for handle in (node for node in handles if (device_parts(node.device) or {}).get("job") == "ps"):
        for call, value in _marked(graph, "_XlaMustCompile"):
            if call.op == "StatefulPartitionedCall" and value.b:
                return f"{call.name} must be compiled and {handle.name} is on a parameter server"
        break
    return ""


def _by_wish(config: Config, when: str, heeds_analysis: bool) -> Answer:
    value, setting = wish(config)
    if value is not None:
        return Answer(ENABLED if value else DISABLED, f"{setting} turns it {'on' if value else 'off'}")
    if config.graph_analysis and heeds_analysis:
        return Answer(FALLBACK if when == "today" else ENABLED, "the rollout policy finds the graph fit")
    return Answer(DISABLED, "it runs only when the user asks" if config.graph_analysis else "no setting turns it on")


def _in_2021(answer: Answer, devices: DeviceSet, when: str) -> Answer:
    if when == "before":
        return answer._replace(reason=f"{answer.reason}, and it is not told which devices there are")
    if devices is None:
        return answer._replace(reason=f"{answer.reason}, and there is no device set to say otherwise")
    if has_tpu(devices):
        return answer._replace(reason=f"{answer.reason}, and there is a TPU")
    return Answer(DISABLED, f"{answer.reason}, but there is no TPU")


def bridge(devices: DeviceSet, config: Config, graph: GraphDef, when: str) -> Answer:
    if (answer := _by_wish(config, when, True)).state == DISABLED:
        return answer
    if when != "today":
        return _in_2021(answer, devices, when)
    if devices is None:
        return Answer(DISABLED, f"{answer.reason}, but there is no device set")
    if cause := "there is a TPU" if has_tpu(devices) else replicated(graph) or compiled_on_server(graph):
        return answer._replace(reason=f"{answer.reason}, and {cause}")
    lacking = "there is no TPU, and the graph is neither replicated nor compiled on a parameter server"
    return Answer(DISABLED, f"{answer.reason}, but {lacking}")


def v1_compat(devices: DeviceSet, config: Config, graph: GraphDef, when: str) -> Answer:
    if (answer := _by_wish(config, when, when == "today")).state == DISABLED:
        return answer
    if when != "today":
        return _in_2021(answer, devices, when)
    if cause := replicated(graph):
        return answer._replace(reason=f"{answer.reason}, and {cause}")
    return Answer(DISABLED, f"{answer.reason}, but no node in reach has _tpu_replicate")


def graph_optimization(_: DeviceSet, config: Config, __: GraphDef, ___: str) -> Answer:
    is_set = config.enable_mlir_graph_optimization
    return Answer(
        ENABLED if is_set else DISABLED, f"enable_mlir_graph_optimization is {'set' if is_set else 'not set'}"
    )


def tfr(_: DeviceSet, config: Config, __: GraphDef, ___: str) -> Answer:
    is_set = config.tfr_library
    return Answer(ENABLED if is_set else DISABLED, f"TF_MLIR_TFR_LIB_DIR is {'set' if is_set else 'not set'}")
