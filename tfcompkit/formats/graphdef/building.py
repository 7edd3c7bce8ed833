"""From NodeDefs to the nodes of graphs, and the main graph with its inputs resolved as TensorFlow does.

Each rule is checked for all nodes together. Python runs once for each distinct kind of node or way to name an output.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfcompkit.formats import numbering
from tfcompkit.formats.graphdef.edges import connect
from tfcompkit.formats.graphdef.graphs import CONTROL, Check, Edges, Graph, Graphs, Kind
from tfcompkit.formats.graphdef.library import Given, Library
from tfcompkit.formats.graphdef.signatures import Fault
from tfcompkit.formats.graphdef.words import NO_WORD
from tfcompkit.ir.arrays import Flags, Ints, ints, spanned, where
from tfcompkit.ir.structure import Texts


class Inputs(NamedTuple):
    """As NodeDefs spell them."""

    user: Ints
    name: Ints  # a word, less the ^ of a control input
    suffix: Ints  # a word: what a data input has from its first colon on
    is_control: Flags

    def take(self, which: Flags) -> "Inputs":
        return Inputs(self.user[which], self.name[which], self.suffix[which], self.is_control[which])

    def text(self, place: int, words: Texts) -> str:
        return words[self.name[place]] + words[self.suffix[place]]


def main_graph(library: Library) -> Graph:
    """An input is `node`, `node:number` or `^node`."""
    is_name = library.definitions.is_name
    words = library.definitions.words
    graphs = Graphs(library.source, words, [""])
    nodes, inputs, checks = add_nodes(graphs, library, *library.rows([None]), [None])
    problem = "expected a name made of letters, digits and _ . / > -"
    graphs.refuse(*checks, Check(nodes, ~is_name[graphs.columns.name], lambda _: problem))

    def output(suffix: int) -> tuple[int, bool]:
        number = words[suffix][1:]
        return (int(number), True) if is_index(number) else (0, False)

    edges = Edges(inputs.user, inputs.name, ints(np.where(inputs.is_control, CONTROL, 0)))
    suffixed = where(inputs.suffix != NO_WORD)
    edges.number[suffixed], is_number = numbering.mapped(output, inputs.suffix[suffixed])
    if not is_number.all():  # such an input is all taken for a name, which no node has
        graphs.words = words.pool
        odd = suffixed[is_number == 0]
        edges.source[odd] = words.pool.add_all([inputs.text(place, words) for place in odd.tolist()])
    connect(graphs, edges)
    if graphs.errors:
        raise graphs.errors[0]
    return Graph(graphs, 0)


def add_nodes(
    graphs: Graphs, library: Library, rows: Ints, sizes: Ints, values: Sequence[Given | None]
) -> tuple[Ints, Inputs, list[Check]]:
    """Add a node for each of these NodeDefs, of which each graph has so many. The checks are on how they are spelt."""
    definitions = library.definitions
    graph = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    kind, faults = _kinds(graphs, library, rows, graph, values)
    name = definitions.name[rows]
    device = definitions.device[rows]
    nodes = graphs.add([graph, name, kind, device, library.offsets[rows]])

    lo, hi, names = definitions.inputs
    counts = hi[rows] - lo[rows]
    places = spanned(lo[rows], counts)
    user = np.repeat(nodes, counts)
    inputs = Inputs(user, names[places], definitions.suffix[places], definitions.is_control[places])
    is_text = definitions.is_text
    not_text = "expected its name, device and inputs as UTF-8 text"
    is_late = np.zeros(len(user), bool)
    is_late[1:] = (user[1:] == user[:-1]) & inputs.is_control[:-1] & ~inputs.is_control[1:]

    def late(place: int) -> str:
        text = inputs.text(place, graphs.words)
        return f"the data input '{text}' follows a control input: expected control inputs last"

    checks = [
        Check(nodes, graphs.kinds.mask(faults.__contains__)[kind], lambda place: faults[graphs.kinds[kind[place]]]),
        Check(nodes, ~is_text[name] | ~is_text[device], lambda _: not_text),
        Check(user, ~is_text[inputs.name] | ~is_text[inputs.suffix], lambda _: not_text),
        Check(user, is_late, late),
    ]
    return nodes, inputs, checks


def _kinds(
    graphs: Graphs, library: Library, rows: Ints, graph: Ints, values: Sequence[Given | None]
) -> tuple[Ints, dict[Kind, str]]:
    """The kind of each NodeDef, and what is wrong with those kinds that cannot be."""
    definitions = library.definitions
    faults = {}

    def kind_at(place: int) -> int:
        try:
            kind = library.kind(rows[place], values[graph[place]])
        except Fault as fault:
            kind = Kind(definitions.words[definitions.op[rows[place]]], {})
            faults[kind] = str(fault)
        return graphs.kinds.add(kind)

    # Graphs share their kinds, unless they have values for placeholders.
    scope = ints([number if given else -1 for number, given in enumerate(values)])
    numbers, firsts = numbering.of_rows(definitions.op[rows], definitions.attribute_set[rows], scope[graph])
    kind = ints([*map(kind_at, firsts.tolist())])[numbers]
    # An unknown op gets its outputs from their uses, so each such node has a kind of its own.
    unknown = where(graphs.kinds.mask(lambda each: not each.is_known)[kind])
    repeats = unknown[firsts[numbers[unknown]] != unknown]
    kind[repeats] = [*map(kind_at, repeats.tolist())]
    return kind, faults


def is_index(text: str) -> bool:
    return text.isdecimal() and len(text) < 7
