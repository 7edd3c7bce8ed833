"""Each frame becomes a While, innermost first. (TensorFlow's functionalize_while.cc)"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tfcompkit.explain.why import listed
from tfcompkit.formats.graphdef import writer
from tfcompkit.formats.graphdef.graphs import Node
from tfcompkit.systems.bridge.functionalize.conditionals import convert_conditionals
from tfcompkit.systems.bridge.functionalize.conversion import Conversion
from tfcompkit.systems.bridge.functionalize.graph import (
    CONTROL,
    MutableGraph,
    copy_of,
    dtype_of,
    handed_down,
    role,
    sources_of,
)


@dataclass(eq=False)
class Frame:
    name: str
    parent: "Frame | None" = None
    depth: int = 0
    members: dict[str, None] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"the frame '{self.name}'" if self.parent else "no frame"


class Variable(NamedTuple):
    """A loop's constant has only its Enter."""

    enter: Node
    merge: Node | None = None
    switch: Node | None = None
    next: Node | None = None
    exit: Node | None = None


def convert_loops(graph: MutableGraph, conversion: Conversion) -> None:
    for frame in frames_of(graph, conversion):
        loop = Loop(graph, conversion, frame).convert()
        assert frame.parent
        frame.parent.members[loop.name] = None


def frames_of(graph: MutableGraph, conversion: Conversion) -> list[Frame]:
    """Innermost first. A node is in the frame of its inputs; an Enter opens one, and an Exit's users are outside."""
    top = Frame("")
    frames: dict[str, Frame] = {}
    frame_of: dict[str, Frame] = {}

    def arriving(source: str) -> Frame:
        frame = frame_of[source]
        return frame.parent if frame.parent and role(graph.nodes[source]) == "Exit" else frame

    def common_frame(node: Node, sources: Sequence[str]) -> Frame:
        for other in sources[1:]:
            if arriving(other) is not arriving(sources[0]):
                places = f"{sources[0]} is in {arriving(sources[0])} and {other} in {arriving(other)}"
                conversion.refuse(node, f"its inputs are from different frames: {places}")
        return arriving(sources[0]) if sources else top

    for node in graph.nodes.values():
        frame = common_frame(node, [name for name in sources_of(node) if name in frame_of])
        if role(node) == "Enter":
            name = str(node.attrs.get("frame_name", ""))
            if frames.setdefault(name, Frame(name, frame, frame.depth + 1)).parent is not frame:
                conversion.refuse(node, f"it opens {frames[name]} from {frame}, and others from {frames[name].parent}")
            frame = frames[name]
        elif role(node) == "Exit" and frame is top:
            conversion.refuse(node, "it is in no frame: expected an Enter before it")
        frame_of[node.name] = frame
        frame.members[node.name] = None
    for node in graph.nodes.values():
        if role(node) == "Merge":
            common_frame(node, sources_of(node))
    return sorted(frames.values(), key=lambda frame: -frame.depth)


class Loop:
    def __init__(self, graph: MutableGraph, conversion: Conversion, frame: Frame) -> None:
        self.graph = graph
        self.conversion = conversion
        self.frame = frame
        self.copied: set[str] = set()
        self.nodes = [graph.nodes[name] for name in frame.members]
        conditions = [node for node in self.nodes if node.op == "LoopCond"]
        if len(conditions) != 1:
            found = f"the LoopConds {listed(node.name for node in conditions)}" if conditions else "no LoopCond"
            conversion.refuse(self.nodes[0], f"{frame} has {found}: expected one")
        self.condition = conditions[0]
        self.variables: list[Variable] = []
        for enter in sorted((node for node in self.nodes if role(node) == "Enter"), key=lambda node: node.name):
            if enter.op == "RefEnter":
                conversion.refuse(enter, "it brings a reference into a loop: expected a value, or a resource variable")
            if enter.attrs.get("is_constant"):
                self.variables.append(Variable(enter))
            else:
                self.variables += [self.variable(enter, user) for user, _ in graph.uses(enter.name)]
        self.ends = [variable.next.name for variable in self.variables if variable.next]

    def variable(self, enter: Node, merge: Node) -> Variable:
        """Follow the pattern Enter, Merge (with a NextIteration), Switch (on the LoopCond), and perhaps Exit."""
        graph = self.graph
        refuse = self.conversion.refuse
        if role(merge) != "Merge":
            refuse(enter, f"it is not constant, and goes to {merge.name} ({merge.op}): expected a Merge")
        others = [graph.nodes[name] for name, _ in merge.inputs if name != enter.name]
        if len(merge.inputs) != 2 or [*map(role, others)] != ["NextIteration"]:
            refuse(merge, "expected two inputs at the head of a loop, an Enter and a NextIteration")
        if enter.kind.outputs == ["resource"]:
            refuse(enter, "it brings in a resource that varies: expected is_constant")
        users = dict.fromkeys(user for user, _ in graph.uses(merge.name) if role(user) == "Switch")
        switches = [user for user in users if [name for name, _ in user.inputs] == [merge.name, self.condition.name]]
        if len(switches) != 1:
            refuse(merge, f"it goes to {len(switches)} Switches on {self.condition.name}: expected one")
        after = [user for user, number in graph.uses(switches[0].name) if number == 0]
        exits = []
        for node in after:
            if role(node) == "Exit":
                exits.append(node)
            elif role(node) == "Identity" and graph.uses(node.name):
                after += [user for user, _ in graph.uses(node.name)]
            else:
                refuse(node, f"it follows the false side of {switches[0].name}: expected only Identities and an Exit")
        if len(exits) > 1:
            refuse(switches[0], f"it leads to the Exits {listed(node.name for node in exits)}: expected at most one")
        return Variable(enter, merge, switches[0], others[0], *exits)

    def function(self, starts: Sequence[Node], results: Sequence[Node]) -> list[Node]:
        """All that the `results` depend on, back to the `starts`, which become its arguments.

        A result that is no start gives up its inputs to a _Retval.
        """
        names = {node.name: writer.unused(f"arg{n}", self.graph.nodes) for n, node in enumerate(starts)}
        ends = []
        for n, node in enumerate(results):
            name = writer.unused(f"result{n}", self.graph.nodes)
            if node.name in names:
                ends.append(writer.end_node(name, n, dtype_of(node), (node.name, 0)))
            else:
                ends.append(writer.end_node(name, n, dtype_of(node), node.inputs[0]))
                ends[-1].control_inputs = [*node.control_inputs]
        needed: set[str] = set()
        pending = [*ends]
        for node in pending:
            for name in sources_of(node):
                if name in names or name in needed:
                    continue
                if name not in self.frame.members or role(self.graph.nodes[name]) in ("Enter", "NextIteration"):
                    self.conversion.refuse(node, f"the loop's body reaches {name} through it, by way of no Switch")
                needed.add(name)
                pending.append(self.graph.nodes[name])
        self.copied |= needed
        body = [copy_of(node) for node in self.nodes if node.name in needed] + ends
        for node in body:
            node.inputs = [(names[name], 0) if name in names else (name, number) for name, number in node.inputs]
            node.control_inputs = [names.get(name, name) for name in node.control_inputs]
        arguments = [writer.end_node(names[node.name], n, dtype_of(node)) for n, node in enumerate(starts)]
        graph = MutableGraph(arguments + body)
        convert_conditionals(graph, self.conversion)
        return self.conversion.in_order(graph)

    def check_trips(self, body: Sequence[Node]) -> None:
        """What follows no Switch also runs when the condition has turned false. In a While's body it will not."""
        switches = [variable.switch.name for variable in self.variables if variable.switch]
        guarded = self.graph.downstream(switches, self.ends)
        for effect in (effect for node in body for effect in self.conversion.effects_in(node)):
            if effect.name in self.frame.members and effect.name not in guarded:
                what = f"{effect.name} ({effect.op}) follows no Switch of its loop"
                self.conversion.warn("trips", effect, f"{what}, so it ran once more than the body does")

    def convert(self) -> Node:
        graph = self.graph
        conversion = self.conversion
        variables = self.variables
        for node in [self.condition, *(node for variable in variables for node in variable if node)]:
            if len(node.inputs) < len(node.kind.inputs):
                conversion.refuse(node, f"it has {len(node.inputs)} inputs: expected {len(node.kind.inputs)}")
        condition = self.function([v.merge or v.enter for v in variables], [self.condition])
        body = self.function([v.switch or v.enter for v in variables], [v.next or v.enter for v in variables])
        loop = writer.new_node(
            self.condition.name,
            "While",
            [v.enter.inputs[0] for v in variables],
            T=writer.dtype_value([dtype_of(v.enter) for v in variables]),
            cond=conversion.function("cond", condition),
            body=conversion.function("body", body),
            **handed_down(self.condition),
        )
        if not conversion.as_tensorflow:  # which drops them
            loop.control_inputs = list(dict.fromkeys(name for v in variables for name in v.enter.control_inputs))
        self.check_trips(body)
        for n, variable in enumerate(variables):
            if variable.exit:
                graph.reroute(variable.exit.name, {0: (loop.name, n), CONTROL: (loop.name, CONTROL)})
                conversion.moved[variable.exit.name] = loop.name, n
                conversion.back_edges[variable.exit.name] = self.ends
        for node in self.nodes:
            if node.name not in self.copied:
                conversion.warn_of_deletion(node)
            del graph.nodes[node.name]
        conversion.bodies[loop.name] = [condition, body]
        loop.offset = self.condition.offset
        return graph.add(loop)
