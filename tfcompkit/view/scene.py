"""What a picture holds: which ops are drawn, which are folded away, and the edges between them."""

import heapq
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import count, groupby
from typing import NamedTuple, TypeVar
from urllib.parse import quote, unquote

import numpy as np

from tfcompkit.explain.why import counted
from tfcompkit.ir import queries
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.opcodes import CONTROL_FLOW
from tfcompkit.ir.hlo.program import HloProgram, Position
from tfcompkit.ir.kernel import Flags, Ints, filled, flattened, ints, row, where
from tfcompkit.ir.op_types import MODULE, RETURN, SCAFFOLDING, SINK, SOURCE
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import CONTROL_NUMBER
from tfcompkit.ir.views import Op, Value, op_at, thing_at
from tfcompkit.view.hlo import labels

T = TypeVar("T")

COMFORTABLE = 30  # groups open by themselves up to this many boxes
CROWDED = 45  # a group with more members than this is drawn without its constants
GROUP_LIMIT = 160  # a group with more members than this is cut into stretches
SCENE_LIMIT = 450  # Graphviz is never given more
NEIGHBOURS = 24
REVEALED, ASKED, FIRST_IF_ROOM, IF_ROOM, FOLDED = range(5)  # how much a group is wanted open
CONSTANTS = ("tf.Const", "hlo.constant")
REGION_TITLES = {"tf.IfRegion": ("then", "else"), "tf.WhileRegion": ("condition", "body")}


class Item(NamedTuple):
    """A box. Its kind is op, small, end, argument, folded or open (a frame around others), or chip or lane."""

    key: str
    kind: str
    title: str
    detail: str = ""
    parent: str = ""
    op: int = -1
    selects: str = ""  # what a click on it selects
    value: int = -1  # for an argument
    ports: tuple[str, ...] = ()  # the elements of a tuple


class Link(NamedTuple):
    kind: str
    source: str
    target: str
    ends: tuple[str, str] = ("", "")  # the keys of two ops that it joins, though it may stand for more
    state: str = ""
    port: int = -1  # of the source

    @property
    def pair(self) -> tuple[str, str]:
        return self.source, self.target

    @property
    def key(self) -> tuple[str, str, str]:
        return self.kind, self.source, self.target

    def also(self, state: str) -> "Link":
        return self._replace(state=f"{self.state} {state}".strip())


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


def key_of(thing: Op | Value) -> str:
    """Keys are made from names, so they outlast an edit of the text, and two programs can share a layout."""
    if isinstance(thing, Op):
        return "op:" + quote(thing.name, "/@", errors="surrogateescape")
    structure = thing.structure
    block = int(structure.home[thing.index])
    owner = Op(thing.program, int(structure.owner[block]))
    return f"arg:{row(structure.op_blocks, owner.index).tolist().index(block)}:{thing.position}:{key_of(owner)[3:]}"


def found_by_key(program: Program, key: str) -> Op | Value | None:
    parts = re.fullmatch(r"(?:op|arg:(\d+):(\d+)):(.*)", key)
    name = unquote(parts[3], errors="surrogateescape") if parts else ""
    if parts and isinstance(program, HloProgram) and name.endswith("}"):
        with suppress(InputError):
            return program.position(name)
    if not parts or name not in program or program[name].name != name:
        return None
    if parts[1] is None:
        return program[name]
    blocks = [block for region in program[name].regions for block in region][int(parts[1]) :]
    return next(iter(blocks[0].arguments[int(parts[2]) :]), None) if blocks else None


def plain(thing: T) -> T | Op:
    """For a position, its op."""
    return thing.op if isinstance(thing, Position) else thing


def edge_kinds(program: Program, values: Ints, users: Ints) -> dict[str, Flags]:
    """Which of these uses are drawn in which style. In HLO a token's edge begins at the port that it is taken from."""
    structure = program.structure
    is_control = structure.value_type[values] == CONTROL_NUMBER
    if program.dialect != "hlo":
        return {"data": ~is_control, "control": is_control}
    tokens = structure.value_type == structure.lineage.value_types.numbers.get("token[]", -1)
    is_element = hlo.having(program, "get-tuple-element")[users]
    is_token = (tokens[values] | (is_element & tokens[structure.results.lo[users]])) & ~is_control
    return {"data": ~is_control & ~is_token, "token": is_token, "control": is_control}


def op_item(op: Op, parent: str = "", scope: str = "") -> Item:
    if op.program.dialect == "hlo":
        kind, title, detail, ports = labels.label(op)
        return Item(key_of(op), kind, title, detail, parent, op.index, key_of(op), -1, ports)
    key, title, short_type = (
        key_of(op),
        op.name.partition("@")[0].removeprefix(scope) or op.name,
        op.type.partition(".")[2],
    )
    unnamed = bool(re.fullmatch(rf"{re.escape(short_type)}(_\d+)?", title))
    if op.type in ("tf.Const", "arith.constant"):
        value = re.fullmatch(
            r"(?:dense<)?(.{1,30}?)>? : .*", queries.attribute_texts(op.program, op.index).get("value", "")[:200]
        )
        value = None if value and value[1] == ">" else value  # an empty tensor
        text = re.sub(r"-?\d\.\d+[eE][-+]\d+", lambda number: f"{float(number[0]):.4g}", value[1]) if value else "..."
        return Item(
            key, "small", (text if len(text) <= 14 else "constant") if unnamed else title, "", parent, op.index, key
        )
    if op.facts.terminator:
        return Item(key, "end", short_type.lower() if unnamed else title, "", parent, op.index, key)
    kind = "small" if op.type == "tf.Placeholder" else "op"
    return Item(key, kind, title, "" if unnamed or kind == "small" else short_type, parent, op.index, key)


class Scene:
    """`place` gives, for each op, the number of the item that shows it or hides it, or -1."""

    def __init__(self, program: Program) -> None:
        self.program, self.structure = program, program.structure
        self.items: list[Item] = []
        self.place, self.argument_place = filled(len(self.structure) + 1), filled(len(self.structure.value_type))
        self.groups: dict[str, Group] = {}
        self.remark = ""

    def add(self, item: Item, nodes: Iterable[int] = ()) -> None:
        for node in nodes:
            self.place[self.structure.first[node] : node + 1] = len(self.items)
        self.items.append(item)

    def add_argument(self, number: int, parent: str = "") -> None:
        value = Value(self.program, number)
        self.argument_place[number] = len(self.items)
        self.add(Item(key_of(value), "argument", value.name, "", parent, -1, key_of(value), number))

    def item_of(self, thing: Op | Value) -> Item | None:
        number = (self.place if isinstance(thing, Op) else self.argument_place)[thing.index]
        return self.items[number] if number >= 0 else None

    def links(self, kind: str, before: Ints, after: Ints, state: str = "") -> list[Link]:
        """The edges between ops, as edges between the items that show them."""
        return self._links(kind, self.place[before], after, before, state)

    def _links(self, kind: str, sources: Ints, after: Ints, before: Ints, state: str = "") -> list[Link]:
        targets = self.place[after]
        drawn = where((sources >= 0) & (targets >= 0) & ((sources != targets) | (before == after)))
        _, firsts = np.unique(sources[drawn] * len(self.items) + targets[drawn], return_index=True)
        links = []
        for edge in drawn[np.sort(firsts)].tolist():
            source, target = self.items[sources[edge]], self.items[targets[edge]]
            start = key_of(op_at(self.program, before[edge])) if before[edge] >= 0 else source.selects
            ends, port = (start, key_of(op_at(self.program, after[edge]))), self._port(source, int(after[edge]))
            is_back = kind == "data" and before[edge] >= 0 and self.structure.type_of(before[edge]) == SOURCE
            own = f"{state} back".strip() if is_back and self.structure.type_of(after[edge]) == SINK else state
            links.append(Link(kind, source.key, target.key, ends, own, port if kind in ("data", "token") else -1))
        return links

    def _port(self, source: Item, user: int) -> int:
        index = hlo.texts(self.program, user).get("index", "") if source.ports else ""
        return min(int(index[:9]), len(source.ports) - 1) if index.isdecimal() else -1

    def structure_links(self) -> list[Link]:
        structure, callees = self.structure, self.program.graph.callees
        values, users = flattened(structure.operands, where(self.place[:-1] >= 0))
        definers, kinds = structure.definer[values], edge_kinds(self.program, values, users)
        sources = np.where(definers >= 0, self.place[definers], self.argument_place[values])
        called, callers = flattened(callees, where(callees.hi > callees.lo))
        return [
            *(link for kind, of in kinds.items() for link in self._links(kind, sources[of], users[of], definers[of])),
            *(link for link in self.links("call", callers, called) if not self._inside(link.source, link.target)),
        ]

    def _inside(self, key: str, frame: str) -> bool:
        parents = {item.key: item.parent for item in self.items}
        while key and key != frame:
            key = parents[key]
        return bool(key)


def _op_group(op: Op) -> Group:
    structure, blocks = op.structure, row(op.structure.op_blocks, op.index).tolist()
    graph = structure.body_graph[op.index]
    if op.program.dialect == "hlo" and op.type == MODULE:  # one of a group
        title = f"device {row(structure.children, -1).tolist().index(op.index)}"
        inside = row(structure.children, op.index)
        whole = _op_group(Op(op.program, inside[0])) if len(inside) == 1 else Group(key_of(op), "", inside, op.index)
        return whole._replace(title=title)
    return Group(key_of(op), op.name, row(structure.children, graph if graph >= 0 else op.index), op.index, "", blocks)


def _members(program: Program, group: Group) -> list[Group | Op]:
    """What shows when a group is opened: its regions, else its name scopes and ops, else stretches of them."""
    structure, nodes = program.structure, group.nodes
    if group.op >= 0 and structure.ops.regions[group.op] > 1:
        titles, regions = REGION_TITLES.get(structure.type_of(group.op), ()), structure.blocks.region
        return [
            Group(
                f"region:{n}:{group.key}",
                titles[n] if titles else f"region {n}",
                nodes[regions[structure.ops.block[nodes]] == n],
                -1,
                "",
                [*blocks],
            )
            for n, blocks in groupby(group.blocks, lambda block: int(regions[block]))
        ]
    scopes: dict[str | int, list[int]] = {}
    if len(nodes) <= GROUP_LIMIT or (len(structure.lineage.locations) > 1 and program.dialect == "tf"):
        names = structure.lineage.names
        for node, op_id in zip(nodes.tolist(), structure.ops.id[structure.wrapped[nodes]].tolist()):
            head, slash, _ = names[op_id].partition("@")[0].removeprefix(group.scope).partition("/")
            scopes.setdefault(head if slash and head and head[0] != "@" else node, []).append(node)
    if not 0 < len(scopes) <= GROUP_LIMIT and len(nodes):
        size = max(CROWDED, -(-len(nodes) // 12))
        return [_stretch(program, group, nodes, start, size) for start in range(0, len(nodes), size)]
    members: list[Group | Op] = []
    for head, inside in scopes.items():
        if len(inside) > 1:
            key = f"scope:{quote(str(head), errors='surrogateescape')}:{group.key}"
            members.append(Group(key, f"{head}/", ints(inside), -1, f"{group.scope}{head}/"))
        else:
            op = op_at(program, inside[0])
            members.append(_op_group(op) if structure.first[op.index] < op.index else op)
    return members


def _stretch(program: Program, group: Group, nodes: Ints, start: int, size: int) -> Group:
    part = nodes[start : start + size]
    first, last = (op_at(program, node) for node in part[[0, -1]])
    title = f"lines {first.line:,} to {last.line:,}" if first.line and last.line else f"{first} to {last}"
    return Group(f"part:{start}:{group.key}", title, part, -1, group.scope)


def _without_embedded(scene: Scene, top: Group, reveal: Sequence[int]) -> Group:
    """A compiled dump has a computation for every fusion and reducer. Those are drawn only when one is stepped into."""
    program, callees = scene.program, scene.program.graph.callees
    called, _ = flattened(callees, where(~hlo.having(program, *CONTROL_FLOW)))
    hidden = np.isin(top.nodes, called) & ~np.isin(top.nodes, scene.structure.function[list(reveal)])
    scene.remark = "Select a fusion or a reduce to step into it." * bool(hidden.any())
    return top._replace(nodes=top.nodes[~hidden])


def whole(program: Program, folds: Mapping[str, bool], reveal: Sequence[int] = ()) -> Scene:
    """The program from the top. `folds` says which groups the user has opened or folded; `reveal` must be seen."""
    scene, structure, entry = Scene(program), program.structure, program.graph.entry
    top = Group("", "", row(structure.children, len(structure) - 1))
    if program.dialect == "hlo":
        top = _without_embedded(scene, top, reveal)
    if top.nodes.tolist() == [entry]:
        top = _op_group(Op(program, entry))

    def urgency(group: Group) -> int:
        if any(group.holds(Op(program, op)) for op in reveal):
            return REVEALED
        if group.key in folds:
            return ASKED if folds[group.key] else FOLDED
        is_first = group.op == entry or group.title.startswith("device ")
        return ASKED if group.key.startswith("region:") else FIRST_IF_ROOM if is_first else IF_ROOM

    def arguments_of(group: Group) -> int:
        return min(sum(len(row(structure.arguments, block)) for block in group.blocks), GROUP_LIMIT // 2)

    contents: dict[str, list[Group | Op]] = {}
    is_hlo = program.dialect == "hlo"  # much of which is small boxes, and whose callees make sense only all together
    is_small = is_hlo and len(program.ops if len(structure) < 200 else structure.rows) <= CROWDED
    rooms = (
        {FIRST_IF_ROOM: 2 * CROWDED, IF_ROOM: 2 * CROWDED * is_small}
        if is_hlo
        else dict.fromkeys((FIRST_IF_ROOM, IF_ROOM), COMFORTABLE)
    )
    size, pending, arrivals = 0, [(REVEALED, 0, top)], count(1)
    while pending:
        level, _, group = heapq.heappop(pending)
        room = {**rooms, FOLDED: 0}.get(level, SCENE_LIMIT)
        if size >= room:
            continue
        members = _members(program, group)
        has_regions = group.op >= 0 and structure.ops.regions[group.op] > 1
        if size + (len(group.nodes) if has_regions and level > ASKED else len(members)) + arguments_of(group) <= room:
            contents[group.key], size = members, size + len(members) + arguments_of(group) * (not has_regions)
            for member in members:
                if isinstance(member, Group):
                    heapq.heappush(pending, (urgency(member), next(arrivals), member))
    _draw(scene, top, "", contents, reveal)
    return scene


def _draw(
    scene: Scene, group: Group, frame: str, contents: Mapping[str, list[Group | Op]], reveal: Sequence[int]
) -> None:
    structure, crowded = scene.structure, len(contents[group.key]) > CROWDED

    in_stretches = any(
        isinstance(member, Group) and member.key.startswith("part:") for member in contents[group.key][:1]
    )
    if (group.op < 0 or structure.ops.regions[group.op] == 1) and (not in_stretches or group.op - 1 in reveal):
        arguments = [value for block in group.blocks for value in row(structure.arguments, block).tolist()]
        if len(arguments) > GROUP_LIMIT // 2:
            scene.argument_place[arguments] = len(scene.items)
            scene.add(Item(f"arguments:{group.key}", "argument", counted(len(arguments), "argument"), "", frame))
        for value in arguments[: (len(arguments) <= GROUP_LIMIT // 2) * len(arguments)]:
            scene.add_argument(value, frame)
    for member in contents[group.key]:
        if isinstance(member, Op) and crowded and member.type in CONSTANTS and member.index not in reveal:
            scene.place[structure.first[structure.node(member.index)] : structure.node(member.index) + 1] = -1
            scene.remark = "Constants are left out of this large graph."
            continue
        if (
            isinstance(member, Op)
            and member.type == RETURN
            and not member.operands
            and len(contents[group.key]) > 1
            and member.index not in reveal
        ):
            continue
        if isinstance(member, Op):
            scene.add(op_item(member, frame, group.scope), [structure.node(member.index)])
            continue
        scene.groups[member.key] = member
        selects, nodes = (member.key, [structure.node(member.op)]) if member.op >= 0 else ("", member.nodes.tolist())
        short_type = structure.type_of(member.op).partition(".")[2] if member.op >= 0 else ""
        detail = short_type * (short_type != "func" and not member.title.startswith(short_type))
        if scene.program.dialect == "hlo":
            detail = labels.role(Op(scene.program, member.op)) if member.title.startswith("@") else ""
        scene.add(
            Item(
                member.key,
                "open" if member.key in contents else "folded",
                member.title,
                detail,
                frame,
                member.op,
                selects,
            ),
            nodes,
        )
        if member.key in contents:
            _draw(scene, member, member.key, contents, reveal)
    if (
        group.op >= 0 and (graph := structure.body_graph[group.op]) >= 0
    ):  # a graph and its return are drawn as the fetch
        scene.place[graph : graph + 2] = scene.place[graph - 1]


def neighbours(program: Program, things: Sequence[Op | Value], edges: Sequence[tuple[Ints, Ints]]) -> list[Op | Value]:
    """These, and what is one or two edges away from them, nearest first."""
    structure, size = program.structure, len(program.structure)
    values, users = flattened(structure.operands, structure.rows)
    definers, stand_in = structure.definer[values], structure.wrapped.copy()
    alone = structure.wrapped[structure.parent] != structure.parent % size
    stand_in[alone] = structure.wrapped[structure.parent[alone]]
    before = np.concatenate([*(pair[0] for pair in edges), np.where(definers >= 0, stand_in[definers], size + values)])
    after = np.concatenate([*(pair[1] for pair in edges), stand_in[users]])
    is_hub = np.append(structure.is_a(*CONSTANTS, *SCAFFOLDING), np.zeros(len(structure.value_type), bool))
    found = dict.fromkeys(thing.index + size * isinstance(thing, Value) for thing in things)
    ring = list(found)
    for room in (NEIGHBOURS, NEIGHBOURS // 2):
        near = np.concatenate([before[np.isin(after, ring)][: 4 * room], after[np.isin(before, ring)][: 4 * room]])
        new = [n for n in dict.fromkeys(near.tolist()) if n not in found]
        if room < NEIGHBOURS and len(found) + len(new) > room:
            break
        found.update(dict.fromkeys(new[:room]))
        ring = [n for n in new if not is_hub[n]]
    return [thing_at(program, n) for n in found]


def only(program: Program, things: Sequence[Op | Value]) -> Scene:
    """Just these ops and arguments, with no frames. An op with regions hides whatever of them is not listed."""
    scene = Scene(program)
    for thing in sorted(dict.fromkeys(map(plain, things)), key=lambda thing: -thing.index):
        if isinstance(thing, Op):
            scene.add(op_item(thing), [scene.structure.node(thing.index)])
        else:
            scene.add_argument(thing.index)
    return scene
