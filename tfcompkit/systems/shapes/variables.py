"""What the uses of a variable prove of its shape, where the program passes only a bare handle.

The rules run forwards. This runs backwards too: a bias is as long as what it is added to, and an optimiser's slot
can be neither smaller than the gradient nor larger than the weight. Sizes count from the right, as they broadcast.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import zip_longest
from typing import NamedTuple

from tfcompkit.ir import queries
from tfcompkit.ir.arrays import row, where
from tfcompkit.ir.op_types import tf_types
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.shapes import declared
from tfcompkit.systems.shapes.known import SMALL, Known, Misfit, Shape, Sizes, same
from tfcompkit.systems.shapes.ops import RULES, arithmetic, needs

UPDATES = tf_types("AssignVariableOp AssignAddVariableOp AssignSubVariableOp")
KEEP_THEIR_SHAPE = tf_types("ReadVariableOp Identity IdentityN StopGradient ZerosLike BiasAdd")


class Bounds(NamedTuple):
    """A tensor's last sizes, which also give its least rank; and its greatest rank."""

    tail: Sizes = ()
    most: int = SMALL

    @staticmethod
    def of(shape: Shape) -> "Bounds":
        return Bounds() if shape is None else Bounds(shape, len(shape))

    def met(self, other: "Bounds") -> "Bounds":
        tail = tuple(same(*sizes) for sizes in zip_longest(self.tail[::-1], other.tail[::-1]))[::-1]
        if len(tail) > min(self.most, other.most):
            raise Misfit("no rank fits")
        return Bounds(tail, min(self.most, other.most))


class Tie(NamedTuple):
    """How an elementwise op lets the bounds of some values narrow one another."""

    narrow: Callable[[list[Bounds]], list[Bounds]]
    values: tuple[int, ...]


@queries.per_program
def keep_their_shapes(program: Program) -> bool:
    """An assignment that does not validate may change a shape, unless the variable's own handle declares it."""
    unchecked = program.structure.is_a("tf.AssignVariableOp") & ~queries.attribute_is(program, "validate_shape", True)
    handles = [handle for op in where(unchecked).tolist() for handle in Op(program, op).operands[:1]]
    return all(declared.typed(Known(), handle.type).element_shape is not None for handle in handles)


def proved(program: Program, ops: Sequence[int], known: Callable[[int], Known]) -> Mapping[int, Shape]:
    """By value, the shapes that must hold if these ops are to run. A handle stands for its variable."""
    shapes: dict[int, Shape] = {}
    bounds: dict[int, Bounds] = {}
    ties = defaultdict[int, list[Tie]](list)
    for op in ops:
        op_type = program.structure.type_of(op)
        inputs = row(program.graph.inputs, op).tolist()
        results = row(program.structure.results, op).tolist()
        for value in (*inputs, *results):
            if value not in shapes:
                is_handle = program.structure.is_resource[value]
                shapes[value] = known(value).element_shape if is_handle else known(value).shape
                bounds[value] = Bounds.of(shapes[value])
        for tie in _ties(op_type, inputs, results):
            for value in tie.values:
                ties[value].append(tie)
        if op_type in needs.NEEDS and results:
            needed = declared.applied(needs.NEEDS[op_type], program, op, [*map(known, [results[0], *inputs])])
            for value, need in zip(inputs, needed or ()):
                bounds[value] = bounds[value].met(Bounds.of(need))

    waiting = {tie: None for value in ties if Known(shapes[value]).size is None for tie in ties[value]}
    while waiting:
        tie, _ = waiting.popitem()
        for value, news in zip(tie.values, tie.narrow([bounds[value] for value in tie.values])):
            if news != bounds[value] and (narrower := bounds[value].met(news)) != bounds[value]:
                bounds[value] = narrower
                waiting.update(dict.fromkeys(ties[value]))
    return {value: tail for value, (tail, most) in bounds.items() if len(tail) == most and tail != shapes[value]}


def _ties(op_type: str, inputs: list[int], results: list[int]) -> list[Tie]:
    rule = RULES.get(op_type)
    if op_type in KEEP_THEIR_SHAPE or rule is arithmetic.like_first:
        return [Tie(_alike, pair) for pair in zip(inputs, results)]
    if op_type in UPDATES or rule in (arithmetic.all_alike, arithmetic.add_n):
        return [Tie(_alike, (*inputs, *results))]
    return [Tie(_broadcast, (*inputs, *results))] if op_type in arithmetic.BROADCASTING and inputs and results else []


def _alike(bounds: list[Bounds]) -> list[Bounds]:
    return [reduce(Bounds.met, bounds)] * len(bounds)


def _broadcast(bounds: list[Bounds]) -> list[Bounds]:
    """A size other than 1 carries over to the result, which comes last."""
    *operands, result = bounds
    per_axis = zip_longest(*(one.tail[::-1] for one in operands))
    tail = [same(*(size for size in sizes if size != 1)) for sizes in per_axis]
    result = result.met(Bounds(tuple(tail[::-1]), max(one.most for one in operands)))
    is_alone = sum(one.most > 0 for one in operands) == 1
    return [*(result if is_alone and one.most else _within(one, result) for one in operands), result]


def _within(operand: Bounds, result: Bounds) -> Bounds:
    """An operand has no higher rank than the result, and the size 1 wherever that has."""
    aligned = result.tail[len(result.tail) - len(operand.tail) :]
    return Bounds(tuple(1 if size == 1 else None for size in aligned), result.most)
