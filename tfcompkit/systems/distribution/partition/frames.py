"""Which of TensorFlow 1's loops each node is in."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tfcompkit.ir.errors import InputError
from tfcompkit.ir.op_types import ENTER, EXIT, LOOP_COND
from tfcompkit.ir.structure import Lineage
from tfcompkit.ir.views import Op
from tfcompkit.systems.distribution.nodes import Node, uses_by_source


class Frame(NamedTuple):
    """One loop. The frame outside all loops is None."""

    name: str
    parent: str | None
    enter: Node


class Frames:
    """Frames go by their names. An Enter's output is in its loop, and an Exit's is in the frame around that."""

    def __init__(self, nodes: Sequence[Node], lineage: Lineage) -> None:
        self._lineage = lineage
        self.by_name: dict[str, Frame] = {}
        self.of_inputs: dict[Node, str | None] = {node: None for node in nodes if not node.inputs}
        self.of_outputs: dict[Node, str | None] = {}
        uses = uses_by_source(nodes)
        pending = list(self.of_inputs)
        for node in pending:
            frame = self.of_outputs[node] = self._after(node)
            for reader, _ in uses[node]:
                if reader not in self.of_inputs:
                    self.of_inputs[reader] = frame
                    pending.append(reader)
                elif self.of_inputs[reader] != frame:
                    raise refusal(reader, f"{reader} has inputs from different loops: expected an Enter or an Exit")
        for node in nodes:
            if node not in self.of_outputs:
                raise refusal(node, f"{node} is in a cycle that nothing leads into: expected an Enter before it")
        self.condition = {self.of_inputs[node]: node for node in nodes if node.type == LOOP_COND}

    def attribute(self, node: Node, key: str, default: Any) -> Any:
        text = self._lineage.attributes[node.attributes].texts.get(key)
        return default if text is None else self._lineage.decode(text)

    def _after(self, node: Node) -> str | None:
        around = self.of_inputs[node]
        if node.type == ENTER:
            name = str(self.attribute(node, "frame_name", ""))
            if self.by_name.setdefault(name, Frame(name, around, node)).parent != around:
                raise refusal(node, f"{node} enters the loop {name} from another frame than its other Enters do")
            return name
        if node.type == EXIT and around is not None:
            return self.by_name[around].parent
        return around


def refusal(node: Node, message: str) -> InputError:
    return node.thing.error(message) if isinstance(node.thing, Op) else InputError(message)
