"""A whole program as a scene: its functions, regions and name scopes, open as far as there is room."""

import heapq
import math
from collections.abc import Container, Mapping, Sequence
from enum import IntEnum
from itertools import count, groupby
from typing import NamedTuple
from urllib.parse import quote

import numpy as np

from tfcompkit.explain.why import counted
from tfcompkit.ir.arrays import Ints, ints, row, spanned, take
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.opcodes import CONTROL_FLOW
from tfcompkit.ir.op_types import MODULE, RETURN
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, op_at
from tfcompkit.view.hlo import labels
from tfcompkit.view.scene import CONSTANTS, Item, Scene, key_of

BARE = 6  # a picture of so few boxes may grow until it is crowded
COMFORTABLE = 30  # groups open by themselves up to this many boxes
CROWDED = 45  # a group with more members than this is drawn without its constants
GROUP_LIMIT = 160  # a group with more members than this is cut into stretches
MOST_ARGUMENTS = 80  # more are drawn as one box
SCENE_LIMIT = 450  # Graphviz is never given more
REGION_TITLES = {"tf.IfRegion": ("then", "else"), "tf.WhileRegion": ("condition", "body")}


class Urgency(IntEnum):
    """How much a group is wanted open."""

    REVEALED = 0
    ASKED = 1
    FIRST_IF_ROOM = 2
    IF_ROOM = 3
    FOLDED = 4


class Group(NamedTuple):
    key: str
    title: str
    nodes: Ints
    op: int = -1
    scope: str = ""
    blocks: Sequence[int] = ()

    def holds(self, op: Op) -> bool:
        place = np.searchsorted(self.nodes, op.index)
        return bool(place < len(self.nodes) and op.structure.first[self.nodes[place]] <= op.index)


def _op_group(op: Op) -> Group:
    structure = op.structure
    graph = structure.body_graph[op.index]
    inside = row(structure.children, graph if graph >= 0 else op.index)
    if op.program.dialect == "hlo" and op.type == MODULE:  # one of a group
        group = _op_group(Op(op.program, inside[0])) if len(inside) == 1 else Group(key_of(op), "", inside, op.index)
        return group._replace(title=f"device {row(structure.children, -1).tolist().index(op.index)}")
    return Group(key_of(op), op.name, inside, op.index, blocks=row(structure.op_blocks, op.index).tolist())


class Whole(Scene):
    """The program from the top. `folds` says which groups the user has opened or folded.

    The ops in `reveal` must be seen. Those in `wanted` are seen unless the user has folded them away. The groups in
    `unwanted` do not open merely because there is room.
    """

    def __init__(
        self,
        program: Program,
        folds: Mapping[str, bool],
        reveal: Sequence[int] = (),
        wanted: Sequence[int] = (),
        unwanted: Container[str] = (),
    ) -> None:
        super().__init__(program)
        self.folds = folds
        self.reveal = reveal
        self.wanted = wanted
        self.unwanted = unwanted
        self.groups: dict[str, Group] = {}
        top = self._top()
        self._contents = self._opened(top)
        self._draw(top, "")

    def _top(self) -> Group:
        nodes = row(self.structure.children, len(self.structure) - 1)
        if self.program.dialect == "hlo":  # a compiled dump has a computation for every fusion and reducer
            called, callers = self.program.graph.calls
            embedded = called[~hlo.having(self.program, *CONTROL_FLOW)[callers]]
            is_left_out = np.isin(nodes, embedded) & ~np.isin(
                nodes, self.structure.function[[*self.reveal, *self.wanted]]
            )
            if is_left_out.any():
                self.remark = "Select a fusion or a reduce to step into it."
            nodes = nodes[~is_left_out]
        if nodes.tolist() == [self.program.graph.entry]:
            return _op_group(Op(self.program, self.program.graph.entry))
        return Group("", "", nodes)

    # What shows when a group is opened.

    def _has_regions(self, group: Group) -> bool:
        return group.op >= 0 and self.structure.ops.regions[group.op] > 1

    def _members(self, group: Group) -> Sequence[Group | Op]:
        """Its regions, else its name scopes and ops, else stretches of them."""
        if self._has_regions(group):
            return self._regions(group)
        may_have_scopes = len(self.structure.lineage.locations) > 1 and self.program.dialect == "tf"
        if len(group.nodes) <= GROUP_LIMIT or may_have_scopes:
            known = self.structure.cache  # or each repaint would read every name
            key = "scopes", group.scope, group.nodes.tobytes()
            if key not in known:
                known[key] = self._scopes(group)
            if (scopes := known[key]) is not None:
                return [self._member(group, str(head), nodes) for head, nodes in scopes.items()]
        size = max(CROWDED, math.ceil(len(group.nodes) / 12))
        return [self._stretch(group, start, size) for start in range(0, len(group.nodes), size)]

    def _regions(self, group: Group) -> list[Group]:
        titles = REGION_TITLES.get(self.structure.type_of(group.op))
        region_of = self.structure.blocks.region
        regions = []
        for n, blocks in groupby(group.blocks, lambda block: int(region_of[block])):
            nodes = group.nodes[region_of[self.structure.ops.block[group.nodes]] == n]
            title = titles[n] if titles else f"region {n}"
            regions.append(Group(f"region:{n}:{group.key}", title, nodes, blocks=[*blocks]))
        return regions

    def _scopes(self, group: Group) -> dict[str | int, Ints] | None:
        """By the next part of their names. A node in no further scope is by itself. None if there are too many."""
        names = self.structure.lineage.names
        ids = self.structure.ops.id[self.structure.wrapped[group.nodes]]
        scopes: dict[str | int, list[int]] = {}
        for node, op_id in zip(group.nodes.tolist(), ids.tolist()):
            head, slash, _ = names[op_id].partition("@")[0].removeprefix(group.scope).partition("/")
            scopes.setdefault(head if slash and head else node, []).append(node)
            if len(scopes) > GROUP_LIMIT:
                return None
        return {head: ints(nodes) for head, nodes in scopes.items()}

    def _member(self, group: Group, head: str, nodes: Ints) -> Group | Op:
        if len(nodes) > 1:
            key = f"scope:{quote(head, errors='surrogateescape')}:{group.key}"
            return Group(key, f"{head}/", nodes, scope=f"{group.scope}{head}/")
        op = op_at(self.program, nodes[0])
        return _op_group(op) if self.structure.first[op.index] < op.index else op

    def _stretch(self, group: Group, start: int, size: int) -> Group:
        nodes = group.nodes[start : start + size]
        first = op_at(self.program, nodes[0])
        last = op_at(self.program, nodes[-1])
        title = f"lines {first.line:,} to {last.line:,}" if first.line and last.line else f"{first} to {last}"
        return Group(f"part:{start}:{group.key}", title, nodes, scope=group.scope)

    def _arguments(self, group: Group) -> list[int]:
        return [value for block in group.blocks for value in row(self.structure.arguments, block).tolist()]

    # Which groups are opened.

    def _urgency(self, group: Group) -> Urgency:
        if any(group.holds(Op(self.program, op)) for op in self.reveal):
            return Urgency.REVEALED
        if group.key in self.folds:
            return Urgency.ASKED if self.folds[group.key] else Urgency.FOLDED
        if group.key.startswith("region:") or any(group.holds(Op(self.program, op)) for op in self.wanted):
            return Urgency.ASKED
        if group.key in self.unwanted:
            return Urgency.FOLDED
        is_first = group.op == self.program.graph.entry or group.title.startswith("device ")
        return Urgency.FIRST_IF_ROOM if is_first else Urgency.IF_ROOM

    def _room(self, urgency: Urgency, size: int) -> int:
        """Much of HLO is small boxes, and its callees make sense only all together."""
        if urgency <= Urgency.ASKED:
            return SCENE_LIMIT
        if urgency == Urgency.FOLDED:
            return 0
        if self.program.dialect != "hlo":
            return COMFORTABLE if size > BARE else CROWDED
        return 2 * CROWDED if urgency == Urgency.FIRST_IF_ROOM or len(self.program.graph.nodes) <= CROWDED else 0

    def _opened(self, top: Group) -> dict[str, Sequence[Group | Op]]:
        """The members of each group that there is room for, the most wanted first."""
        contents = {}
        size = 0
        arrivals = count()
        pending = [(Urgency.REVEALED, next(arrivals), top)]
        while pending:
            urgency, _, group = heapq.heappop(pending)
            room = self._room(urgency, size)
            if size >= room:
                continue
            members = self._members(group)
            has_regions = self._has_regions(group)  # which will open too, and show the arguments
            arguments = min(len(self._arguments(group)), MOST_ARGUMENTS)
            needed = len(group.nodes) if has_regions and urgency > Urgency.ASKED else len(members)
            if size + needed + arguments > room:
                continue
            contents[group.key] = members
            size += len(members) if has_regions else len(members) + arguments
            for member in members:
                if isinstance(member, Group):
                    heapq.heappush(pending, (self._urgency(member), next(arrivals), member))
        return contents

    # The boxes.

    def _draw(self, group: Group, frame: str) -> None:
        members = self._contents[group.key]
        in_stretches = any(isinstance(member, Group) and member.key.startswith("part:") for member in members)
        if not self._has_regions(group) and (not in_stretches or group.op - 1 in self.reveal):
            self._draw_arguments(group, frame)
        for member in members:
            if isinstance(member, Group):
                self._draw_group(member, frame)
            elif member.index in self.reveal:
                self.add_op(member, frame, group.scope)
            elif member.type in CONSTANTS and len(members) > CROWDED:
                node = self.structure.node(member.index)
                self.place[self.structure.first[node] : node + 1] = -1
                self.remark = "Constants are left out of this large graph."
            elif member.type != RETURN or member.operands or len(members) == 1:
                self.add_op(member, frame, group.scope)
        graph = self.structure.body_graph[group.op] if group.op >= 0 else -1
        if graph >= 0:  # a graph and its return are drawn as the fetch
            self.place[graph : graph + 2] = self.place[graph - 1]

    def _draw_arguments(self, group: Group, frame: str) -> None:
        arguments = self._arguments(group)
        if len(arguments) > MOST_ARGUMENTS:
            self.argument_place[arguments] = len(self.items)
            self.add(Item(f"arguments:{group.key}", "argument", counted(len(arguments), "argument"), "", frame))
            return
        for value in arguments:
            self.add_argument(value, frame)

    def _draw_group(self, group: Group, frame: str) -> None:
        self.groups[group.key] = group
        kind = "open" if group.key in self._contents else "folded"
        if group.op >= 0:
            item = Item(group.key, kind, group.title, self._detail(group), frame, group.op, group.key)
            self.add(item, [self.structure.node(group.op)])
        else:
            firsts = take(self.structure.first, group.nodes)
            self.place[spanned(firsts, group.nodes + 1 - firsts)] = len(self.items)
            self.add(Item(group.key, kind, group.title, "", frame))
        if kind == "open":
            self._draw(group, group.key)

    def _detail(self, group: Group) -> str:
        if self.program.dialect == "hlo":
            return labels.role(Op(self.program, group.op)) if group.title.startswith("@") else ""
        short_type = self.structure.type_of(group.op).partition(".")[2]
        return "" if short_type == "func" or group.title.startswith(short_type) else short_type
