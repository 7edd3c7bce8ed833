"""Coarsening: a graph's islands are merged, so that their ops stand in one block. (executor_island_coarsening.cc)"""

from collections import deque
from collections.abc import Iterable

from tfcompkit.ir.op_types import ISLAND, YIELD
from tfcompkit.ir.program import Program
from tfcompkit.ir.syntax import CONTROL
from tfcompkit.systems.bridge.clustering.tree import Node, Tree


def coarsened(program: Program, graphs: Iterable[int]) -> Program:
    tree = Tree(program)
    for graph in graphs:
        (block,) = tree.nodes[graph].regions
        *nodes, fetch = tree.ops(block)
        tree.fill(block, [*nodes, _island_before(tree, fetch), fetch])
        groups = _groups(tree, block)
        tree.fill(block, [_merged(tree, group) if len(group) > 1 else group[0] for group in groups])
    return tree.finished()


def _island_before(tree: Tree, fetch: Node) -> Node:
    """An island that hands on all that is fetched, so that islands with only the fetch in common merge too."""
    data = [value for value in fetch.operands if tree.draft.type_of(value) != CONTROL]
    controls = fetch.operands[len(data) :]
    island = _island(tree, fetch, [], data, controls)
    tree.set_operands(fetch, island.results if controls else island.results[:-1])
    return island


def _island(tree: Tree, origin: Node, ops: list[Node], yielded: list[int], controls: list[int]) -> Node:
    body = tree.draft.block()
    tree.fill(body, [*ops, tree.add(YIELD, origin, yielded)])
    return tree.add(ISLAND, origin, controls, [*tree.types(yielded), CONTROL], body)


def _groups(tree: Tree, block: int) -> list[list[Node]]:
    """Islands join their nearest user, then their nearest input, if that is an island too, until none can."""
    nodes = tree.ops(block)
    place = {node: k for k, node in enumerate(nodes)}
    inputs: list[list[int]] = [[] for _ in nodes]
    users: list[list[int]] = [[] for _ in nodes]
    for k, node in enumerate(nodes):
        for definer in (tree.definer.get(value) for op in tree.walk(node) for value in op.operands):
            if definer in place:
                inputs[k].append(place[definer])
                users[place[definer]].append(k)
    groups = {k: deque([k]) for k in range(len(nodes))}  # by the place where each will stand
    home = list(groups)

    def join(k: int, forward: bool) -> None:
        neighbours = users if forward else inputs
        others = {home[other] for member in groups[k] for other in neighbours[member]} - {k}
        nearest = min(others, default=k) if forward else max(others, default=k)
        if nearest == k or not nodes[k].type == nodes[nearest].type == ISLAND:
            return
        members = groups.pop(k)
        for member in members:
            home[member] = nearest
        if forward:
            groups[nearest].extendleft(reversed(members))
        else:
            groups[nearest].extend(members)

    count = 0
    while count != len(groups):
        count = len(groups)
        for k in reversed(list(groups)):
            join(k, forward=True)
        for k in list(groups):
            join(k, forward=False)
    return [[nodes[member] for member in members] for members in groups.values()]


def _merged(tree: Tree, islands: list[Node]) -> Node:
    """The control edges between them go. What is left of those is the order of the ops."""
    inside = {op for island in islands for op in tree.walk(island)}
    ops = []
    exported = {}  # the results that are used elsewhere, and the inner values that they stand for
    for island in islands:
        *own, end = tree.ops(island.regions[0])
        ops += own
        inner = dict(zip(island.results, end.operands))
        tree.replace_uses(inner, [user for value in inner for user in tree.users(value) if user in inside])
        exported.update({value: inner[value] for value in inner if tree.users(value)})
    controls = [island.results[-1] for island in islands]
    waits = dict.fromkeys(value for island in islands for value in island.operands)
    for control in controls:
        waits.pop(control, None)
    merged = _island(tree, islands[-1], ops, list(exported.values()), list(waits))
    for island in islands:
        tree.erase(island)
    tree.replace_uses(dict(zip(exported, merged.results)) | dict.fromkeys(controls, merged.results[-1]))
    return merged
