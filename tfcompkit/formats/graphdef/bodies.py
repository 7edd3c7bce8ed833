"""The bodies of a library's functions, all built at once. Their inputs are spelt otherwise than a main graph's."""

from collections.abc import Sequence

import numpy as np

from tfcompkit.formats import numbering
from tfcompkit.formats.graphdef import schema
from tfcompkit.formats.graphdef.building import Inputs, add_nodes, is_index
from tfcompkit.formats.graphdef.edges import connect
from tfcompkit.formats.graphdef.end_nodes import Groups, add_end_nodes
from tfcompkit.formats.graphdef.graphs import ARGUMENTS, CONTROL, MOST_HINTS, RESULTS, Check, Edges, Graphs, Kind
from tfcompkit.formats.graphdef.library import Given, Library
from tfcompkit.ir.arrays import Ints, filled, ints, spanned, where
from tfcompkit.ir.errors import did_you_mean

UNDEFINED = -1  # in place of a number of tensors


def function_graphs(library: Library, calls: Sequence[tuple[str, Given]]) -> Graphs:
    """The bodies of these functions, each for some values of its attributes."""
    return _Bodies(library, calls).graphs


class _Bodies:
    def __init__(self, library: Library, calls: Sequence[tuple[str, Given]]) -> None:
        self.library = library
        self.words = library.definitions.words.pool
        self.graphs = graphs = Graphs(library.source, self.words, [name for name, _ in calls])
        self.values = [self.with_defaults(graph, *call) for graph, call in enumerate(calls)]
        self.arguments = add_end_nodes(graphs, library, self.values, ARGUMENTS)
        usable = graphs.sound()
        sizes = filled(len(calls), 0)
        rows, sizes[usable] = library.rows(graphs.names[graph] for graph in usable)
        self.body, inputs, checks = add_nodes(graphs, library, rows, sizes, self.values)
        graphs.refuse(*checks)
        results = add_end_nodes(graphs, library, self.values, RESULTS)
        data = self.data_edges(inputs.take(~inputs.is_control))
        controls = self.control_edges(inputs.take(inputs.is_control))
        parts = data, controls, self.result_edges(results)
        edges = Edges(*map(np.concatenate, zip(*parts)))
        by_user = np.argsort(edges.user, kind="stable")
        connect(graphs, Edges(*(column[by_user] for column in edges)))

    def with_defaults(self, graph: int, name: str, given: Given) -> Given:
        functions = self.library.functions
        if name not in functions:
            hint = did_you_mean(name, functions)
            self.graphs.refuse_whole(graph, f"there is no function '{name}' in the library.{hint}")
            return {}
        values = dict(given)
        for attribute in functions[name].signature.attr[:]:
            if attribute.HasField("default_value"):
                values.setdefault(attribute.name, attribute.default_value)
            elif attribute.name not in values:
                problem = f"the function {name} needs a value for its attribute '{attribute.name}'"
                self.graphs.refuse_whole(graph, problem)
                break
        return values

    def data_edges(self, inputs: Inputs) -> Edges:
        graphs = self.graphs
        graph, _, kind, *_ = graphs.columns
        user = inputs.user
        sizes, names, numbers = self.tensors(graph[user], inputs.name, inputs.suffix)
        edges = Edges(np.repeat(user, sizes.clip(0)), names, numbers)
        counts = np.bincount(edges.user, minlength=len(kind))[self.body]
        least = ints([len(each.inputs) for each in graphs.kinds])[kind[self.body]]

        def undefined(place: int) -> str:
            own = graph[user[place]]
            arguments = [self.words[name] for name in self.arguments.name[self.arguments.graph == own]]
            known = [*arguments, *dict.fromkeys(graphs.names_of(self.body[graph[self.body] == own]))]
            text = inputs.text(place, self.words)
            hint = did_you_mean(text, known[:MOST_HINTS])
            return f"its input '{text}' is not defined: expected an argument, or node:output:number.{hint}"

        def too_few(place: int) -> str:
            return f"it has {counts[place]} inputs: expected {least[place]}"

        graphs.refuse(Check(user, sizes == UNDEFINED, undefined), Check(self.body, counts < least, too_few))
        return edges

    def control_edges(self, inputs: Inputs) -> Edges:
        """A control edge from an argument comes from its first tensor, if it has any."""
        columns = self.graphs.columns
        user, name, *_ = inputs
        argument = numbering.looked_up((columns.graph[user], name), (self.arguments.graph, self.arguments.name))
        size = np.append(self.arguments.size, UNDEFINED)[argument]
        name[size > 0] = columns.name[self.arguments.first[argument[size > 0]]]
        kept = where(size != 0)
        return Edges(user[kept], name[kept], filled(len(kept), CONTROL))

    def result_edges(self, results: Groups) -> Edges:
        graphs = self.graphs
        functions = self.library.functions
        returned = {graph: schema.as_dict(functions[graphs.names[graph]].ret) for graph in set(results.graph.tolist())}
        words = []
        for graph, output in zip(results.graph.tolist(), results.name.tolist()):
            name, colon, rest = str(returned[graph].get(self.words[output], "")).partition(":")
            words += [name, colon + rest]
        pairs = ints(self.words.add_all(words)).reshape(-1, 2)
        sizes, names, numbers = self.tensors(results.graph, pairs[:, 0], pairs[:, 1])

        def wrong_count(place: int) -> str:
            output = self.words[results.name[place]]
            return f"expected `ret` to name {results.size[place]} tensors for the output '{output}'"

        is_right = sizes == results.size
        graphs.refuse(Check(results.first, ~is_right & (results.size > 0), wrong_count))
        kept = np.repeat(is_right, sizes.clip(0))
        return Edges(spanned(results.first[is_right], results.size[is_right]), names[kept], numbers[kept])

    def tensors(self, graph: Ints, name: Ints, suffix: Ints) -> tuple[Ints, Ints, Ints]:
        """How many tensors each input names in its graph; and of all those, the node's name and the output's number.

        An input is `argument`, `node:output` for all of that output's tensors, or either with `:number`.
        """
        columns = self.graphs.columns
        arguments = self.arguments

        def span(kind: int, size: int, suffix: int) -> tuple[int, int]:
            parts = self.words[suffix].split(":")[1:]
            return _of_node(self.graphs.kinds[kind], parts) if kind >= 0 else _picked(0, size, parts)

        # A name stands for an argument, or else for the last node that has it, or else for nothing.
        body = self.body[::-1]
        scope = np.append(arguments.graph, columns.graph[body]), np.append(arguments.name, columns.name[body])
        found = numbering.looked_up((graph, name), scope)
        node = np.concatenate([arguments.first, body, filled(1)])[found]
        kind = np.concatenate([filled(len(arguments.name)), columns.kind[body], filled(1)])[found]
        size = np.append(arguments.size, filled(len(body) + 1, UNDEFINED))[found]
        starts, sizes = numbering.mapped(span, kind, size, suffix)

        # The tensors of an argument are nodes in a row, and those of a node are its outputs.
        counts = sizes.clip(0)
        picked = spanned(starts, counts)
        steps = np.where(np.repeat(kind < 0, counts), picked, 0)
        return sizes, columns.name[np.repeat(node, counts) + steps], picked - steps


def _of_node(kind: Kind, parts: list[str]) -> tuple[int, int]:
    """The first output and the number of outputs that `:output` or `:output:number` names."""
    if not parts:
        return 0, UNDEFINED
    port, *rest = parts
    if not kind.is_known:  # all that is known of its outputs is how they are used
        return kind.ports.setdefault(f"{port}:{''.join(rest) or 0}", (len(kind.ports), 1))
    return _picked(*kind.ports.get(port, (0, UNDEFINED)), rest)


def _picked(first: int, size: int, parts: list[str]) -> tuple[int, int]:
    """Of a list of tensors: all, or the one that `:number` names."""
    if not parts:
        return first, size
    if len(parts) == 1 and is_index(parts[0]) and int(parts[0]) < size:
        return first + int(parts[0]), 1
    return 0, UNDEFINED
