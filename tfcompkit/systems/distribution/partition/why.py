"""Why the partitioner added an op, or moved one."""

from collections.abc import Callable
from functools import cached_property

from tfcompkit.explain.why import Step, Why, listed
from tfcompkit.ir.op_types import ENTER, MERGE, SWITCH
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.distribution.nodes import NEXT_ITERATION, Edge, Node, is_reference
from tfcompkit.systems.distribution.partition.rule import MOST_ELEMENTS, Cut, Partitioner
from tfcompkit.systems.distribution.placement.why import where

CUT = (
    "An edge between two devices becomes a _Send and a _Recv, which all readers on the receiving device share. A dead "
    "value is sent too, so that the readers learn that they will not run."
)
LOOP = (
    "A device that receives anything inside a loop gets a control loop for it, and for each loop around it. That takes "
    "the loop's condition, and starts each _Recv once in every trip."
)
COPY = f"A constant of up to {MOST_ELEMENTS} elements that is read on several devices is copied to each, not sent."
MOVE = (
    "After placement, a Switch or an Exit moves to the device of its data, and an Enter or a NextIteration to that of "
    "its first reader, whatever they asked for."
)
PARTS = {
    "tf.Const": "starts",
    ENTER: "enters",
    MERGE: "marks each trip of",
    SWITCH: "takes the loop's condition, to continue or end",
    NEXT_ITERATION: "begins the next trip of",
}


def tensor_name(edge: Edge) -> str:
    """As a GraphDef spells it: "node:0", or "^node" for a control edge."""
    return f"^{edge.source}" if edge.is_control else f"{edge.source}:{edge.output}"


class Explainer:
    """`thing_of` gives a node's op or argument in the partitioned program."""

    def __init__(self, partitioner: Partitioner, thing_of: Callable[[Node], Op | Value]) -> None:
        self.partitioner = partitioner
        self.thing_of = thing_of

    @cached_property
    def _cut_of(self) -> dict[Node, Cut]:
        return {node: cut for cut in self.partitioner.cuts for node in cut.added}

    def _why(self, summary: str, lines: list[tuple[Node, str]], rule: str) -> Why:
        things = [self.thing_of(node) for node, _ in lines]
        ops = [thing if isinstance(thing, Op) else thing.owner for thing in things]
        steps = [Step(f"{node} {text}", op) for (node, text), op in zip(lines, ops)]
        return Why(summary, steps, rule, [*dict.fromkeys(things)])

    def explain(self, node: Node) -> Why | None:
        """None for a node of the user's that is where the placer put it, and could be nowhere else."""
        if node in self._cut_of:
            return self._transfer(node, self._cut_of[node])
        if node in self.partitioner.copies:
            return self._copy(node)
        if node.thing is None:
            return self._control_loop(node)
        move = self.partitioner.moves.get(node)
        if move and (node.device != move.placed_on or len(move.outcomes) > 1):
            return self._move(node)
        return None

    def _transfer(self, node: Node, cut: Cut) -> Why:
        source = cut.edge.source
        lines = [(source, f"is on {where(source)}")]
        if cut.edge.is_control:
            lines.append((cut.added[0], "waits for it, and is an empty tensor to send in place of the control edge"))
        sent = "reads the variable for this use alone, and sends it" if is_reference(cut.edge.type) else "sends it"
        lines.append((cut.send, f"{sent} to {where(cut.recv)}"))
        lines.append((cut.recv, "receives it" if cut.frame is None else f"receives it in each trip of {cut.frame}"))
        if cut.edge.is_control:
            lines.append((cut.added[-1], "turns it back into a control edge"))
        verb = "waits for" if cut.edge.is_control else "reads"
        lines += [(reader, f"{verb} it on {where(reader)}") for reader in dict.fromkeys(cut.readers[:4])]
        need = f"{where(cut.recv)} needs {tensor_name(cut.edge)} from {where(source)}, for {listed(cut.readers)}"
        return self._why(f"{node} is there because {need}.", lines, CUT)

    def _copy(self, node: Node) -> Why:
        written = self.partitioner.copies[node]
        copies = [copy for copy, original in self.partitioner.copies.items() if original is written]
        summary = f"{node} is on {where(node)}: {written} is a small constant, read on {listed(map(where, copies))}."
        return self._why(summary, [(copy, f"serves {where(copy)}") for copy in copies], COPY)

    def _control_loop(self, node: Node) -> Why:
        (frame, _), loop = next(item for item in self.partitioner.loops.items() if node in item[1].added)
        cut = next(cut for cut in self.partitioner.cuts if loop.reader in cut.readers)
        inside = frame if cut.frame == frame else f"{cut.frame}, which is inside {frame}"
        lines = [(cut.recv, f"must run in each trip of {inside}, and has no data input to start it")]
        lines.append((self.partitioner.frames.condition[frame], "says whether there is another trip"))
        lines += [(part, f"{PARTS[part.type]} the control loop") for part in loop.added]
        summary = (
            f"{node} is part of the control loop for {frame} on {where(node)}, "
            f"which receives {tensor_name(cut.edge)} inside that loop."
        )
        return self._why(summary, lines, LOOP)

    def _move(self, node: Node) -> Why:
        neighbour, placed_on, outcomes = self.partitioner.moves[node]
        role = "first reader" if node.type in (ENTER, NEXT_ITERATION) else "input"
        lines = [(node, f"was placed on {placed_on and placed_on.short}")]
        if neighbour.device == node.device:
            lines.append((neighbour, f"is its {role}, and is on {where(node)}"))
        else:
            lines.append((neighbour, f"is its {role}, and was on {where(node)} until it was moved in its turn"))
        summary = f"{node} is on {where(node)}: it follows its {role}, {neighbour}."
        if len(outcomes) > 1:
            others = listed(sorted(device.short for device in outcomes if device and device != node.device))
            summary += f" TensorFlow makes these moves in an order that varies, so a run may also put it on {others}."
        return self._why(summary, lines, MOVE)
