"""A program's shape, in columns: ops, blocks, values and who uses what.

Ops are stored in post-order (what is inside an op's regions, then the op), so an op and its contents are a range of
rows, and the module is the last row. Rows move when ops come and go; op ids, block numbers and value numbers never do.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count, filterfalse
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from tfcompkit.ir import syntax
from tfcompkit.ir.arrays import Flags, Ints, Ragged, filled, flattened, follow, grouped, ints, row, where
from tfcompkit.ir.errors import Source
from tfcompkit.ir.locations import node_name, python_line
from tfcompkit.ir.op_types import FUNCTION, GRAPH, ISLAND, MODULE, SCAFFOLDING, YIELD
from tfcompkit.ir.types import Type, mlir_type

T = TypeVar("T", bound=Hashable)

# Attributes by which an imported GraphDef keeps what the executor dialect has no place for.
ARGUMENT_CONTROLS = "_argument_controls"  # on an op: the arguments from which it has a control edge
RESOURCE_ID = "tf._resource_arg_unique_id"  # on an argument: those with one id are one resource
SIGNATURE = "tf._signature"  # on a main graph: the signature that gave its feeds and fetches
MUST_COMPILE = "_XlaMustCompile"  # on a call, or after "tf." on a function: it has jit_compile=True
UNBUILT = "tf._unbuilt"  # on a function: why it has no body
# Their places in the pools that a lineage starts with.
YIELD_NUMBER = 0
ISLAND_NUMBER = 1
CONTROL_NUMBER = 0


class Pool(list[T], Generic[T]):
    """Interned items. It only grows, so every version of a program can share it."""

    def __init__(self, items: Iterable[T] = ()) -> None:
        super().__init__(items)
        self.numbers = {item: number for number, item in enumerate(self)}

    def add(self, item: T) -> int:
        number = self.numbers.get(item)
        if number is None:
            number = self.numbers[item] = len(self)
            self.append(item)
        return number

    def add_all(self, items: Sequence[T]) -> list[int]:
        fresh = [*filterfalse(self.numbers.__contains__, dict.fromkeys(items))]
        self.numbers.update(zip(fresh, count(len(self))))
        self.extend(fresh)
        return [*map(self.numbers.__getitem__, items)]

    def mask(self, test: Callable[[T], object]) -> Flags:
        return np.array([bool(test(item)) for item in self], dtype=bool)


class Unspelt(NamedTuple):
    """Stands in for the locations from number `first` on."""

    first: int
    spell: Callable[[], list[str]]


class Locations(Pool[str]):
    """Those that were added together are spelt together, when one of them is first asked for."""

    def add_unspelt(self, count: int, spell: Callable[[], list[str]]) -> Ints:
        unspelt: Any = Unspelt(len(self), spell)
        self.extend([unspelt] * count)
        return np.arange(unspelt.first, len(self), dtype=np.int32)

    def __getitem__(self, number: Any) -> Any:
        found = super().__getitem__(number)
        if not isinstance(found, Unspelt):
            return found
        texts = found.spell()
        self[found.first : found.first + len(texts)] = texts
        return self[number]

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))


class Texts(Protocol):
    """Strings by number, which need not be made until they are asked for."""

    def __getitem__(self, number: int, /) -> str: ...

    def __iter__(self) -> Iterator[str]: ...


class Attributes(NamedTuple):
    texts: Mapping[str, str]
    properties: frozenset[str] = frozenset()  # the keys that are written in <{...}>
    successors: tuple[str, ...] = ()  # the labels of the blocks that a branch goes to


class Variants(NamedTuple):
    """The sets from number `first` on. They are like the model, but for a column of texts for each of some keys."""

    model: Attributes
    first: int
    columns: Mapping[str, Sequence[str]]


class AttributeIndex:
    """One key's distinct texts, and which of them each attribute set has, so that a column of it is quick to make."""

    def __init__(self) -> None:
        self.texts = Pool[str]()
        self.sets = array("i")
        self.numbers = array("i")
        self._column = filled(0)

    def add(self, sets: list[int], texts: Sequence[str]) -> None:
        """A text for each set, or one for all."""
        self.sets.fromlist(sets)
        self.numbers += array("i", self.texts.add_all(texts)) * (len(sets) // len(texts))

    def column(self, set_count: int) -> Ints:
        if len(self._column) != set_count:
            self._column = filled(set_count)
            self._column[np.array(self.sets)] = np.array(self.numbers)
        return self._column


class AttributeSets:
    """The first is the empty one. A variant gets its own dictionary only when it is asked for."""

    def __init__(self) -> None:
        self._sets: list[Attributes | Variants] = [Attributes({})]
        self._index = defaultdict[str, AttributeIndex](AttributeIndex)
        self._unindexed: list[int] = []

    def __len__(self) -> int:
        return len(self._sets)

    def __iter__(self) -> Iterator[Attributes]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, number: int) -> Attributes:
        found = self._sets[number]
        if isinstance(found, Variants):
            own = {key: column[number - found.first] for key, column in found.columns.items()}
            found = self._sets[number] = found.model._replace(texts={**found.model.texts, **own})
        return found

    def add(self, attributes: Attributes) -> int:
        self._unindexed.append(len(self._sets))
        self._sets.append(attributes)
        return len(self._sets) - 1

    def add_variants(self, model: int, columns: Mapping[str, Sequence[str]], count: int) -> range:
        variants = Variants(self[model], len(self), columns)
        self._sets += [variants] * count
        numbers = range(variants.first, len(self))
        sets = list(numbers)
        for key, text in variants.model.texts.items():
            self._index[key].add(sets, columns.get(key, [text]))
        return numbers

    def indexed(self) -> Mapping[str, AttributeIndex]:
        """The index of every key. New sets are taken in together, a column of texts at a time."""
        alike = defaultdict[tuple[str, ...], list[int]](list)
        texts = {number: self[number].texts for number in self._unindexed}
        for number in texts:
            alike[tuple(texts[number])].append(number)
        for keys, sets in alike.items():
            for key in keys:
                self._index[key].add(sets, [texts[number][key] for number in sets])
        self._unindexed = []
        return self._index


@dataclass(eq=False)
class Lineage:
    """What a program shares with all that are edited from it."""

    dialect: ClassVar[str] = "tf"
    source: Source | None = None
    aliases: dict[str, str] = field(default_factory=dict)
    trailer: str = ""  # the {-# ... #-} section, which holds large constants
    blobs: dict[str, Callable[[], bytes]] = field(default_factory=dict)  # large constants that are not yet text
    noted_shapes: dict[int, str] = field(default_factory=dict)  # by value: a GraphDef's `_output_shapes`, as "8x?x"
    op_types: Pool[str] = field(default_factory=lambda: Pool([YIELD, ISLAND]))
    value_types: Pool[str] = field(default_factory=lambda: Pool([syntax.CONTROL]))
    locations: Locations = field(default_factory=lambda: Locations([""]))
    attributes: AttributeSets = field(default_factory=AttributeSets)
    built_ops: dict[object, int] = field(default_factory=dict)  # a builder's nodes, and the ids they were given
    built_values: dict[object, int] = field(default_factory=dict)
    op_count: int = 0
    _unnamed: list[tuple[Ints, Ints, Ints]] = field(default_factory=list)
    _names: Pool[str] = field(default_factory=Pool)

    def add_attributes(self, attributes: Attributes) -> int:
        if not attributes.texts and not attributes.successors:
            return 0
        return self.attributes.add(attributes)

    def indexed(self) -> Mapping[str, AttributeIndex]:
        return self.attributes.indexed()

    def new_ids(self, types: Ints, attributes: Ints, locations: Ints) -> Ints:
        self._unnamed.append((types, attributes, locations))
        self.op_count += len(types)
        return ints(np.arange(self.op_count - len(types), self.op_count))

    @property
    def names(self) -> Pool[str]:
        """A unique name for each op id: its node name or else its type, numbered from 1 where several share one."""
        while self._unnamed:
            ops = list(zip(*(column.tolist() for column in self._unnamed.pop(0))))
            wanted = [self.wanted_name(*op) for op in ops]
            sharing = Counter(wanted)
            serials = Counter[str]()
            if len(sharing) < len(wanted):  # nodes of different functions are told apart as node@function
                for place, (op_type, attributes, location) in enumerate(ops):
                    if sharing[wanted[place]] > 1:
                        wanted[place] = self.wanted_name(op_type, attributes, location, in_full=True)
                sharing = Counter(wanted)
            for stem in wanted:
                name = stem
                while name in self._names.numbers or sharing[name] > (1 if name == stem else 0):
                    serials[stem] += 1
                    name = f"{stem}_{serials[stem]}"
                self._names.add(name)
        return self._names

    def rename(self, op_id: int, name: str) -> None:
        """Let a new op have a name that an op of another version has, as after an undo."""
        self.names[op_id] = name
        self._names.numbers.setdefault(name, op_id)

    def decode(self, written: str) -> Any:
        return syntax.decode(written, self.aliases)

    def value_type(self, number: int) -> Type:
        return mlir_type(self.value_types[number])

    def node_name(self, location: int, in_full: bool = False) -> str | None:
        return node_name(self.locations[location], self.aliases, in_full)

    def python_line(self, location: int, attributes: int) -> str | None:
        return python_line(self.locations[location], self.aliases)

    def wanted_name(self, type_number: int, attributes: int, location: int, in_full: bool = False) -> str:
        op_type = self.op_types[type_number]
        if op_type == FUNCTION:
            return f"@{self.decode(self.attributes[attributes].texts.get('sym_name', '0'))}"
        given = location and op_type not in SCAFFOLDING and self.node_name(location, in_full)
        return given or op_type.partition(".")[2]


class OpColumns(NamedTuple):
    type: Ints
    block: Ints  # -1 for the top module
    operand_lo: Ints
    operand_hi: Ints
    result_lo: Ints
    result_hi: Ints
    regions: Ints  # how many
    location: Ints
    offset: Ints  # in the source text, or -1
    id: Ints


class BlockColumns(NamedTuple):
    owner: Ints  # an op's id
    region: Ints  # which of its owner's regions
    argument_lo: Ints
    argument_hi: Ints


@dataclass(frozen=True, eq=False, repr=False)
class Structure:
    lineage: Lineage
    ops: OpColumns
    blocks: BlockColumns
    uses: Ints  # the values that operand_lo and operand_hi point at
    value_type: Ints
    value_name: Texts  # as written, such as "%x" or "%3#1"; "" if it had none
    block_label: Mapping[int, str]
    argument_location: Mapping[int, int]
    cache: dict[object, Any] = field(default_factory=dict, init=False)  # see `per_structure`

    def __len__(self) -> int:
        return len(self.ops.id)

    def take(self, rows: Ints) -> "Structure":
        """Keep these rows, which must again be in post-order."""
        return replace(self, ops=OpColumns(*(column[rows] for column in self.ops)))

    def is_a(self, *op_types: str) -> Flags:
        return self._is_among(self._narrow_type, op_types)

    def are(self, ops: Ints, *op_types: str) -> Flags:
        """`is_a` for only these rows."""
        return self._is_among(self._narrow_type.take(ops), op_types)

    def _is_among(self, types: np.ndarray, op_types: Iterable[str]) -> Flags:
        numbers = self.lineage.op_types.numbers
        flags = np.zeros(len(types), bool)
        for op_type in numbers.keys() & op_types:
            flags |= types == numbers[op_type]
        return flags

    @cached_property
    def _narrow_type(self) -> np.ndarray:
        """Mostly a byte for each op, and then four times as quick to search."""
        return self.ops.type.astype(np.min_scalar_type(len(self.lineage.op_types)))

    def has_type(self, test: Callable[[str], object]) -> Flags:
        return self.lineage.op_types.mask(test)[self.ops.type]

    def type_of(self, op: int) -> str:
        return self.lineage.op_types[self.ops.type[op]]

    @cached_property
    def rows(self) -> Ints:
        return np.arange(len(self), dtype=np.int32)

    @cached_property
    def row_of_id(self) -> Ints:
        rows = filled(self.lineage.op_count)
        rows[self.ops.id] = self.rows
        return rows

    @cached_property
    def operands(self) -> Ragged:
        return Ragged(self.ops.operand_lo, self.ops.operand_hi, self.uses)

    @cached_property
    def results(self) -> Ragged:
        return Ragged(self.ops.result_lo, self.ops.result_hi, np.arange(len(self.value_type), dtype=np.int32))

    @cached_property
    def arguments(self) -> Ragged:
        """Per block."""
        return Ragged(self.blocks.argument_lo, self.blocks.argument_hi, self.results.items)

    @cached_property
    def owner(self) -> Ints:
        """Per block: its op's row, or -1 if that op is gone."""
        return self.row_of_id.take(self.blocks.owner)

    @cached_property
    def block_ops(self) -> Ragged:
        return grouped(self.ops.block, len(self.owner))

    @cached_property
    def op_blocks(self) -> Ragged:
        return grouped(self.owner, len(self))

    @cached_property
    def is_later_block(self) -> Flags:
        """Per block: it is not the first of its region, so only a branch leads to it."""
        blocks = self.op_blocks.items
        later = np.zeros(len(self.owner), bool)
        later[blocks[1:]] = (np.diff(self.owner[blocks]) == 0) & (np.diff(self.blocks.region[blocks]) == 0)
        return later

    @cached_property
    def terminator(self) -> Ints:
        """Per block: its last op, or -1."""
        lo, hi, items = self.block_ops
        return ints(np.where(hi > lo, items[hi - 1], -1))

    @cached_property
    def parent(self) -> Ints:
        return ints(np.append(self.owner.take(self.ops.block[:-1]), -1))

    @cached_property
    def children(self) -> Ragged:
        return grouped(self.parent, len(self))

    @cached_property
    def first(self) -> Ints:
        """Per op: the first row of its contents, or its own if it has none."""
        lo, hi, items = self.children
        return follow(np.where(hi > lo, items.take(lo, mode="clip"), self.rows))

    @cached_property
    def function(self) -> Ints:
        """Per op: the innermost function or module that is it or holds it."""
        return follow(np.where(self.is_a(FUNCTION, MODULE), self.rows, self.parent))

    @cached_property
    def definer(self) -> Ints:
        """Per value: the op whose result it is, or -1."""
        values, ops = flattened(self.results, self.rows)
        definer = filled(len(self.value_type))
        definer[values] = ops
        return definer

    @cached_property
    def home(self) -> Ints:
        """Per value: the block in which it is defined, or -1 if it is gone."""
        home = ints(np.where(self.definer >= 0, self.ops.block[self.definer], -1))
        values, blocks = flattened(self.arguments, where(self.owner >= 0))
        home[values] = blocks
        return home

    @cached_property
    def is_data(self) -> Flags:
        """Per value: it is neither a control value nor a loop's token."""
        return ~self.lineage.value_types.mask((syntax.CONTROL, syntax.TOKEN).__contains__).take(self.value_type)

    @cached_property
    def is_resource(self) -> Flags:
        return self.lineage.value_types.mask(syntax.RESOURCE_TYPE.match).take(self.value_type)

    @cached_property
    def wrapped(self) -> Ints:
        """Per op: itself, or for an island of one op that yields just that op's results, the inner op."""
        islands = where(self.is_a(ISLAND) & (self.children.hi - self.children.lo == 2))
        counts = self.results.hi - self.results.lo
        yields = self.operands.hi - self.operands.lo
        islands = islands[counts[islands - 2] == yields[islands - 1]]
        made, _ = flattened(self.results, islands - 2)
        yielded, terminators = flattened(self.operands, islands - 1)
        wrapped = self.rows.copy()
        wrapped[islands] = islands - 2
        others = terminators[made != yielded] + 1
        wrapped[others] = others
        return wrapped

    @cached_property
    def body_graph(self) -> Ints:
        """Per function: the graph that, with a return, is its whole body. Otherwise -1."""
        graphs = where(self.is_a(GRAPH))
        lo, hi, _ = self.children
        holders = self.parent[graphs]
        whole = self.is_a(FUNCTION)[holders] & (hi[holders] - lo[holders] == 2)
        body_graph = filled(len(self))
        body_graph[holders[whole]] = graphs[whole]
        return body_graph

    @cached_property
    def nodes(self) -> Ints:
        """`node` for every op."""
        is_alone_in_island = self.wrapped.take(self.parent) == self.rows
        is_alone_in_island[-1] = False  # the module has no parent
        return ints(np.where(is_alone_in_island, self.parent, self.rows))

    def link(self, *names: str) -> None:
        """Work out now, as a reader's last step, the links between rows that every analysis follows."""
        for name in names or ("definer", "first", "function", "nodes", "body_graph", "op_blocks", "is_data"):
            getattr(self, name)

    def node(self, op: int) -> int:
        """The row that stands for an op among its peers: its island if it is alone in one, else its own."""
        return int(self.nodes[op])

    def body(self, op: int) -> int:
        """An op's first block, or -1."""
        blocks = row(self.op_blocks, op)
        return int(blocks[0]) if len(blocks) else -1

    def holds(self, outer: int, op: int) -> bool:
        return bool(self.first[outer] <= op <= outer)
