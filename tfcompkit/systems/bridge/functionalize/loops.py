"""Each frame becomes a While, innermost first. (TensorFlow's functionalize_while.cc)"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tfcompkit.explain.why import listed
from tfcompkit.formats.graphdef import writer
from tfcompkit.formats.graphdef.graphs import Node
from tfcompkit.systems.bridge.functionalize.conditionals import convert_conditionals
from tfcompkit.systems.bridge.functionalize.conversion import (
    CONTROL,
    Sheet,
    Workshop,
    copy_of,
    edges_into,
    handed_down,
    role,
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


def frames_of(sheet: Sheet, shop: Workshop) -> list[Frame]:
    top, frames, frame_of = Frame(""), dict[str, Frame](), dict[str, Frame]()

    def arriving(source: str) -> Frame:
        return frame_of[source].parent or top if role(sheet.nodes[source]) == "Exit" else frame_of[source]

    def check(node: Node, sources: Sequence[str]) -> Frame:
        for other in sources[1:]:
            if arriving(other) is not arriving(sources[0]):
                places = f"{sources[0]} is in {arriving(sources[0])} and {other} in {arriving(other)}"
                shop.refuse(node, f"its inputs are from different frames: {places}")
        return arriving(sources[0]) if sources else top

    for node in sheet.nodes.values():
        frame = check(node, [name for name, _ in edges_into(node) if name in frame_of])
        if role(node) == "Enter":
            name = str(node.attrs.get("frame_name", ""))
            if frames.setdefault(name, Frame(name, frame, frame.depth + 1)).parent is not frame:
                shop.refuse(node, f"it opens {frames[name]} from {frame}, and others from {frames[name].parent}")
            frame = frames[name]
        elif role(node) == "Exit" and frame is top:
            shop.refuse(node, "it is in no frame: expected an Enter before it")
        frame_of[node.name], frame.members[node.name] = frame, None
    for node in sheet.nodes.values():
        if role(node) == "Merge":
            check(node, [name for name, _ in edges_into(node)])
    return sorted(frames.values(), key=lambda frame: -frame.depth)


class Loop:
    def __init__(self, sheet: Sheet, shop: Workshop, frame: Frame) -> None:
        self.sheet, self.shop, self.frame, self.copied = sheet, shop, frame, set[str]()
        self.nodes = [sheet.nodes[name] for name in frame.members]
        conditions = [node for node in self.nodes if node.op == "LoopCond"]
        if len(conditions) != 1:
            found = f"the LoopConds {listed(node.name for node in conditions)}" if conditions else "no LoopCond"
            shop.refuse(self.nodes[0], f"{frame} has {found}: expected one")
        self.condition = conditions[0]
        self.variables: list[Variable] = []
        for enter in sorted((node for node in self.nodes if role(node) == "Enter"), key=lambda node: node.name):
            if enter.op == "RefEnter":
                shop.refuse(enter, "it brings a reference into a loop: expected a value, or a resource variable")
            if enter.attrs.get("is_constant"):
                self.variables.append(Variable(enter))
            else:
                self.variables += [self.variable(enter, user) for user, _ in sheet.uses(enter.name)]

    def variable(self, enter: Node, merge: Node) -> Variable:
        sheet, refuse = self.sheet, self.shop.refuse
        if role(merge) != "Merge":
            refuse(enter, f"it is not constant, and goes to {merge.name} ({merge.op}): expected a Merge")
        others = [sheet.nodes[name] for name, _ in merge.inputs if name != enter.name]
        if len(merge.inputs) != 2 or [*map(role, others)] != ["NextIteration"]:
            refuse(merge, "expected two inputs at the head of a loop, an Enter and a NextIteration")
        if enter.kind.outputs == ["resource"]:
            refuse(enter, "it brings in a resource that varies: expected is_constant")
        users = dict.fromkeys(user for user, _ in sheet.uses(merge.name) if role(user) == "Switch")
        switches = [user for user in users if [name for name, _ in user.inputs] == [merge.name, self.condition.name]]
        if len(switches) != 1:
            refuse(merge, f"it goes to {len(switches)} Switches on {self.condition.name}: expected one")
        after, exits = [user for user, number in sheet.uses(switches[0].name) if number == 0], list[Node]()
        for node in after:
            if role(node) == "Exit":
                exits.append(node)
            elif role(node) == "Identity" and (uses := sheet.uses(node.name)):
                after += [user for user, _ in uses]
            else:
                refuse(node, f"it follows the false side of {switches[0].name}: expected only Identities and an Exit")
        if len(exits) > 1:
            refuse(switches[0], f"it leads to the Exits {listed(node.name for node in exits)}: expected at most one")
        return Variable(enter, merge, switches[0], others[0], *exits)

    def part(self, starts: Sequence[Node], results: Sequence[Node]) -> list[Node]:
        """A function: all that the `results` depend on, back to the `starts`, which become its arguments.

        A result that is no start gives up its inputs to a _Retval.
        """
        names = {node.name: writer.unused(f"arg{n}", self.sheet.nodes) for n, node in enumerate(starts)}
        ends = []
        for n, node in enumerate(results):
            is_start = node.name in names
            name = writer.unused(f"result{n}", self.sheet.nodes)
            ends.append(writer.end_node(name, n, _dtype(node), (node.name, 0) if is_start else node.inputs[0]))
            ends[-1].control_inputs = [] if is_start else [*node.control_inputs]
        needed, pending = set[str](), [*ends]
        for node in pending:
            for name in dict.fromkeys(name for name, _ in edges_into(node)).keys() - names.keys() - needed:
                if name not in self.frame.members or role(self.sheet.nodes[name]) in ("Enter", "NextIteration"):
                    self.shop.refuse(node, f"the loop's body reaches {name} through it, by way of no Switch")
                needed.add(name)
                pending.append(self.sheet.nodes[name])
        self.copied |= needed
        body = [*(copy_of(node) for node in self.nodes if node.name in needed), *ends]
        arguments = [writer.end_node(names[node.name], n, _dtype(node)) for n, node in enumerate(starts)]
        sheet = Sheet([*arguments, *(_renamed(node, names) for node in body)])
        convert_conditionals(sheet, self.shop)
        return sheet.in_order(self.shop)

    def check_trips(self, body: Sequence[Node]) -> None:
        """What follows no Switch also runs when the condition has turned false. In a While's body it will not."""
        switches = [variable.switch.name for variable in self.variables if variable.switch]
        ends = [variable.next.name for variable in self.variables if variable.next]
        guarded = {*self.sheet.downstream(switches, ends)}
        for effect in (effect for node in body for effect in self.shop.effects_in(node)):
            if effect.name in self.frame.members and effect.name not in guarded:
                what = f"{effect.name} ({effect.op}) follows no Switch of its loop"
                self.shop.warn("trips", effect, f"{what}, so it ran once more than the body does")

    def convert(self) -> Node:
        sheet, shop, variables = self.sheet, self.shop, self.variables
        for node in [self.condition, *(node for variable in variables for node in variable if node)]:
            if len(node.inputs) < len(node.kind.inputs):
                shop.refuse(node, f"it has {len(node.inputs)} inputs: expected {len(node.kind.inputs)}")
        condition = self.part([v.merge or v.enter for v in variables], [self.condition])
        body = self.part([v.switch or v.enter for v in variables], [v.next or v.enter for v in variables])
        loop = writer.new_node(
            self.condition.name,
            "While",
            [v.enter.inputs[0] for v in variables],
            T=writer.dtype_value([_dtype(v.enter) for v in variables]),
            cond=shop.function("cond", condition),
            body=shop.function("body", body),
            **handed_down(self.condition),
        )
        if not shop.as_tensorflow:  # which drops them
            loop.control_inputs = list(dict.fromkeys(name for v in variables for name in v.enter.control_inputs))
        self.check_trips(body)
        ends, exits = [v.next.name for v in variables if v.next], [v.exit.name for v in variables if v.exit]
        shop.loop_ends.append((ends, exits))
        for n, variable in enumerate(variables):
            if variable.exit:
                sheet.reroute(variable.exit.name, {0: (loop.name, n), CONTROL: (loop.name, CONTROL)})
                shop.moved[variable.exit.name] = loop.name, n
        for node in self.nodes:
            if node.name not in self.copied:
                shop.delete_uncopied(node)
            del sheet.nodes[node.name]
        shop.parts[loop.name], loop.offset = [condition, body], self.condition.offset
        return sheet.add(loop)


def _dtype(node: Node) -> str:
    return node.kind.outputs[0].removesuffix("_ref")


def _renamed(node: Node, names: Mapping[str, str]) -> Node:
    node.inputs = [(names[name], 0) if name in names else (name, number) for name, number in node.inputs]
    node.control_inputs = [names.get(name, name) for name in node.control_inputs]
    return node


def convert_loops(sheet: Sheet, shop: Workshop) -> None:
    for frame in frames_of(sheet, shop):
        loop = Loop(sheet, shop, frame).convert()
        assert frame.parent
        frame.parent.members[loop.name] = None
