"""What a picture holds: its boxes, and the edges between them."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar
from urllib.parse import quote, unquote

import numpy as np

from tfcompkit.ir import queries
from tfcompkit.ir.arrays import Flags, Ints, filled, flattened, row, take, where
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.graph import Edges
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.program import HloProgram, Position
from tfcompkit.ir.op_types import SCAFFOLDING
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import CONTROL_NUMBER
from tfcompkit.ir.views import Op, Value, op_at, thing_at
from tfcompkit.view.hlo import labels
from tfcompkit.view.hlo.labels import Label

T = TypeVar("T")

NEIGHBOURS = 24
CONSTANTS = ("tf.Const", "hlo.constant")
HUBS = (*CONSTANTS, *SCAFFOLDING)  # what lies beyond one of these is no neighbour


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
    if not parts:
        return None
    name = unquote(parts[3], errors="surrogateescape")
    if isinstance(program, HloProgram) and name.endswith("}"):
        with suppress(InputError):
            return program.position(name)
    if name not in program or program[name].name != name:
        return None
    if parts[1] is None:
        return program[name]
    blocks = [block for region in program[name].regions for block in region]
    with suppress(IndexError):
        return blocks[int(parts[1])].arguments[int(parts[2])]
    return None


def plain(thing: T) -> T | Op:
    """For a position, its op."""
    return thing.op if isinstance(thing, Position) else thing


def edge_kinds(program: Program, values: Ints, users: Ints) -> dict[str, Flags]:
    """Which of these uses are drawn in which style. In HLO a token's edge begins at the port that it is taken from."""
    structure = program.structure
    is_control = take(structure.value_type, values) == CONTROL_NUMBER
    if program.dialect != "hlo":
        return {"data": ~is_control, "control": is_control}
    tokens = structure.value_type == structure.lineage.value_types.numbers.get("token[]", -1)
    is_element = hlo.having(program, "get-tuple-element")[users]
    is_token = (tokens[values] | (is_element & tokens[structure.results.lo[users]])) & ~is_control
    return {"data": ~is_control & ~is_token, "token": is_token, "control": is_control}


def _constant_words(op: Op) -> str:
    text = queries.attribute_texts(op.program, op.index).get("value", "")
    value = re.fullmatch(r"(?:dense<)?(.{1,30}?)>? : .*", text[:200])
    if not value or value[1] == ">":  # an empty tensor
        return "..."
    text = re.sub(r"-?\d\.\d+[eE][-+]\d+", lambda number: f"{float(number[0]):.4g}", value[1])
    return text if len(text) <= 14 else "constant"


def _label(op: Op, scope: str) -> Label:
    title = op.name.partition("@")[0].removeprefix(scope) or op.name
    short_type = op.type.partition(".")[2]
    is_named = not re.fullmatch(rf"{re.escape(short_type)}(_\d+)?", title)
    if op.type in ("tf.Const", "arith.constant"):
        return Label("small", title if is_named else _constant_words(op))
    if op.facts.terminator:
        return Label("end", title if is_named else short_type.lower())
    if op.type == "tf.Placeholder":
        return Label("small", title)
    return Label("op", title, short_type if is_named else "")


class Scene:
    """`place` gives, for each op, the number of the item that shows it or hides it, or -1."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.structure = program.structure
        self.items: list[Item] = []
        self.place = filled(len(self.structure) + 1)
        self.argument_place = filled(len(self.structure.value_type))
        self.remark = ""

    def add(self, item: Item, nodes: Iterable[int] = ()) -> None:
        for node in nodes:
            self.place[self.structure.first[node] : node + 1] = len(self.items)
        self.items.append(item)

    def add_op(self, op: Op, parent: str = "", scope: str = "") -> None:
        kind, title, detail, ports = labels.label(op) if op.program.dialect == "hlo" else _label(op, scope)
        key = key_of(op)
        self.add(Item(key, kind, title, detail, parent, op.index, key, ports=ports), [self.structure.node(op.index)])

    def add_argument(self, number: int, parent: str = "") -> None:
        value = Value(self.program, number)
        self.argument_place[number] = len(self.items)
        self.add(Item(key_of(value), "argument", value.name, "", parent, -1, key_of(value), number))

    def item_of(self, thing: Op | Value) -> Item | None:
        number = (self.place if isinstance(thing, Op) else self.argument_place)[thing.index]
        return self.items[number] if number >= 0 else None

    def links(self, kind: str, before: Ints, after: Ints, state: str = "") -> list[Link]:
        """The edges between ops, as edges between the items that show them."""
        return self._links(kind, take(self.place, before), after, before, state)

    def _links(self, kind: str, sources: Ints, after: Ints, before: Ints, state: str = "") -> list[Link]:
        targets = take(self.place, after)
        drawn = where((sources >= 0) & (targets >= 0) & ((sources != targets) | (before == after)))
        _, firsts = np.unique(sources[drawn] * len(self.items) + targets[drawn], return_index=True)
        distinct = drawn[np.sort(firsts)]
        edges = zip(*(column[distinct].tolist() for column in (sources, targets, before, after)))
        return [self._link(kind, self.items[s], self.items[t], giver, user, state) for s, t, giver, user in edges]

    def _link(self, kind: str, source: Item, target: Item, giver: int, user: int, state: str) -> Link:
        start = key_of(op_at(self.program, giver)) if giver >= 0 else source.selects
        port = self._port(source, user) if kind in ("data", "token") else -1
        link = Link(kind, source.key, target.key, (start, key_of(op_at(self.program, user))), state, port)
        is_back = kind == "data" and 0 <= giver < user and self.program.graph.partner[user] == giver
        return link.also("back") if is_back else link

    def _port(self, source: Item, user: int) -> int:
        index = hlo.texts(self.program, user).get("index", "") if source.ports else ""
        return min(int(index[:9]), len(source.ports) - 1) if index.isdecimal() else -1

    def structure_links(self) -> list[Link]:
        values, users = flattened(self.structure.operands, where(self.place[:-1] >= 0))
        definers = take(self.structure.definer, values)
        sources = np.where(definers >= 0, take(self.place, definers), take(self.argument_place, values))
        links = []
        for kind, is_kind in edge_kinds(self.program, values, users).items():
            links += self._links(kind, sources[is_kind], users[is_kind], definers[is_kind])
        called, callers = self.program.graph.calls
        return links + [link for link in self.links("call", callers, called) if not self._inside(*link.pair)]

    def _inside(self, key: str, frame: str) -> bool:
        parents = {item.key: item.parent for item in self.items}
        while key and key != frame:
            key = parents[key]
        return bool(key)


@queries.per_structure
def _drawn_uses(program: Program) -> Edges:
    """Each use of a value, as an edge from the op or argument that gives it. Arguments are numbered after the ops."""
    structure = program.structure
    size = len(structure)
    values, users = flattened(structure.operands, structure.rows)
    definers = structure.definer[values]
    stand_in = structure.wrapped.copy()  # an island of one op and its yield are drawn as that op
    is_in_island = structure.wrapped[structure.parent] != structure.parent % size
    stand_in[is_in_island] = structure.wrapped[structure.parent[is_in_island]]
    sources = np.where(definers >= 0, stand_in[definers], size + values)
    return Edges(sources, stand_in[users])


def neighbours(program: Program, things: Sequence[Op | Value], edges: Sequence[Edges]) -> list[Op | Value]:
    """These, and what is one or two edges away from them, nearest first."""
    structure = program.structure
    size = len(structure)
    before, after = Edges.joined(*edges, _drawn_uses(program))
    found = dict.fromkeys(thing.index if isinstance(thing, Op) else size + thing.index for thing in things)
    ring = list(found)
    for room in (NEIGHBOURS, NEIGHBOURS // 2):
        in_ring = np.zeros(size + len(structure.value_type), bool)
        in_ring[ring] = True
        near = np.append(before[take(in_ring, after)][: 4 * room], after[take(in_ring, before)][: 4 * room])
        new = [n for n in dict.fromkeys(near.tolist()) if n not in found]
        if room < NEIGHBOURS and len(found) + len(new) > room:
            break
        found.update(dict.fromkeys(new[:room]))
        ring = [n for n in new if n >= size or structure.type_of(n) not in HUBS]
    return [thing_at(program, n) for n in found]


def only(program: Program, things: Sequence[Op | Value]) -> Scene:
    """Just these ops and arguments, with no frames. An op with regions hides whatever of them is not listed."""
    scene = Scene(program)
    for thing in sorted(dict.fromkeys(map(plain, things)), key=lambda thing: -thing.index):
        if isinstance(thing, Op):
            scene.add_op(thing)
        else:
            scene.add_argument(thing.index)
    return scene
