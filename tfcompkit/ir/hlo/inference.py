"""Shape inference: one rule per opcode, shared by the reader, the builder, the edits and the verifier.

A rule gives the shape that an instruction must have, or raises `Misfit`. With no rule, the written shape stands.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tfcompkit.ir.hlo import opcodes, text
from tfcompkit.ir.hlo.shapes import PRED, S32, TOKEN, U32, Shape, array, tuple_of
from tfcompkit.ir.hlo.text import Misfit

# XLA works these shapes out, whatever the text says.
DERIVED = frozenset((*opcodes.TRANSFERS, "after-all", "outfeed"))

# No rule reads these, though they make most attribute sets of a dump differ.
IGNORED = frozenset(("metadata", "channel_id", "frontend_attributes", "backend_config", "sharding", "origin"))


def relevant(texts: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    return tuple([item for item in texts.items() if item[0] not in IGNORED])


class Signature(NamedTuple):
    name: str
    parameters: Sequence[Shape]
    result: Shape


class Site(NamedTuple):
    """All that a rule may look at. `old` means before transfers produced tokens."""

    opcode: str
    operands: Sequence[Shape]
    texts: Mapping[str, str]
    callees: Sequence[Signature] = ()
    shape: Shape | None = None
    old: bool = False

    @property
    def written(self) -> Shape:
        if self.shape is None:
            raise Misfit(f"the shape of a {self.opcode} cannot be inferred: expected it to be given")
        return self.shape

    def arrays(self) -> Sequence[Shape]:
        for place, shape in enumerate(self.operands):
            if not shape.is_array:
                hint = ". A token has no value; add-dependency orders an op after it" if shape.is_token else ""
                raise Misfit(f"operand {place} is {shape}: expected an array{hint}")
        return self.operands

    def number(self, key: str, default: int | None = None) -> int:
        value = text.decode(self.texts[key]) if key in self.texts else default
        if type(value) is not int:
            raise Misfit(f"expected a whole number in the attribute {key}")
        return value

    def numbers(self, key: str) -> list[int]:
        found = text.numbers(self.texts.get(key, "{}"))
        if found is None or not all(type(item) is int for item in found):
            raise Misfit(f"expected a list such as {{0,1}} in the attribute {key}")
        return found

    def axes(self, key: str, rank: int, count: int | None = None) -> list[int]:
        found = self.numbers(key)
        fine = all(0 <= axis < rank for axis in found) and len({*found}) == len(found) and count in (None, len(found))
        if not fine:
            many = "different dimensions" if count is None else f"{count} of the dimensions"
            raise Misfit(f"{key} is {text.encode(key, found)}: expected {many} below {rank}")
        return found


Rule = Callable[[Site], Shape]
RULES: dict[str, Rule] = {}


def require(holds: object, message: str) -> None:
    if not holds:
        raise Misfit(message)


def rule(*names: str) -> Callable[[Rule], Rule]:
    def add(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return add


def infer(site: Site) -> Shape:
    return RULES[site.opcode](site) if site.opcode in RULES else site.written


def misfit(site: Site) -> str | None:
    """What is wrong with an instruction's shapes, if anything."""
    try:
        inferred = infer(site)
    except Misfit as fault:
        return fault.message
    return None if inferred.fits(site.written) else f"its shape is {site.written}: expected {inferred}"


def _element(shape: Shape, index: int, what: str = "its operand") -> Shape:
    require(0 <= index < len(shape.elements), f"{what} is {shape}: expected a tuple with an element {index}")
    return shape.parts[index]


def _one_or_tuple(shapes: Sequence[Shape]) -> Shape:
    return shapes[0] if len(shapes) == 1 else tuple_of(*shapes)


def _token(site: Site) -> Shape:
    place = opcodes.TOKEN_OPERAND[site.opcode]
    require(site.operands[place].is_token, f"operand {place} is {site.operands[place]}: expected a token")
    return TOKEN


# Tokens and transfers.


@rule("send", "recv")
def _start(site: Site) -> Shape:
    payload = site.operands[0] if site.opcode == "send" else _element(site.written, 0, "its shape")
    return tuple_of(payload, U32) if site.old else tuple_of(payload, U32, TOKEN)


@rule("recv-done")
def _recv_done(site: Site) -> Shape:
    payload = _element(site.operands[0], 0)
    return payload if site.old else tuple_of(payload, TOKEN)


RULES["send-done"] = lambda site: tuple_of() if site.old else TOKEN
RULES["after-all"] = lambda _: TOKEN
RULES["outfeed"] = _token
RULES["infeed"] = lambda site: tuple_of(_element(site.written, 0, "its shape"), _token(site))


@rule("add-dependency")
def _add_dependency(site: Site) -> Shape:
    _token(site)
    return site.operands[0]


# Tuples, and what hands its operand on.

RULES["tuple"] = lambda site: tuple_of(*site.operands)
RULES["get-tuple-element"] = lambda site: _element(site.operands[0], site.number("index"))
RULES |= dict.fromkeys(("copy", "domain", "opt-barrier", "all-reduce-done"), lambda site: site.operands[0])
RULES |= dict.fromkeys(("replica-id", "partition-id"), lambda _: U32)

# Calls.


def _called(callee: Signature, operands: Sequence[Shape]) -> Shape:
    taken = len(callee.parameters)
    require(taken == len(operands), f"it passes {len(operands)} operands to {callee.name}: expected {taken}")
    for number, (given, wanted) in enumerate(zip(operands, callee.parameters)):
        if not given.fits(wanted):
            raise Misfit(f"it passes {given} as parameter {number} of {callee.name}: expected {wanted}")
    return callee.result


RULES |= dict.fromkeys(("call", "fusion"), lambda site: _called(site.callees[0], site.operands))


@rule("while")
def _while(site: Site) -> Shape:
    body, condition = site.callees
    (state,) = site.operands
    test = _called(condition, [state])
    result = _called(body, [state])
    require(test.fits(PRED), f"its condition {condition.name} returns {test}: expected pred[]")
    if site.shape and not site.shape.fits(state):  # XLA compares the body's result with the loop's shape only
        return result
    require(result.fits(state), f"its body {body.name} returns {result}: expected what it takes, {state}")
    return state


@rule("conditional")
def _conditional(site: Site) -> Shape:
    given = len(site.operands) - 1
    expected = f"one for each of {len(site.callees)} branches"
    require(given == len(site.callees), f"it has {given} operands after its selector: expected {expected}")
    first, *others = (_called(callee, [operand]) for callee, operand in zip(site.callees, site.operands[1:]))
    for callee, result in zip(site.callees[1:], others):
        require(result.fits(first), f"its branch {callee.name} returns {result}: expected {first}, like the first")
    return first


# Operations that are split into a start and a done.

RULES["copy-start"] = lambda site: tuple_of(site.operands[0], site.operands[0], U32)
RULES["copy-done"] = lambda site: _element(site.operands[0], 0)
RULES |= dict.fromkeys(("all-reduce", "all-reduce-start"), lambda site: _one_or_tuple(site.operands))
RULES |= dict.fromkeys(("all-gather-done", "collective-permute-done"), lambda site: _element(site.operands[0], 1))


@rule("collective-permute", "collective-permute-start")
def _permute(site: Site) -> Shape:
    in_place = "slice_sizes" in site.texts and len(site.operands) == 4
    given = site.operands[0] if in_place else _one_or_tuple(site.operands)
    result = site.operands[1] if in_place else given
    if site.opcode == "collective-permute":
        return result
    return tuple_of(given, result, *(site.shape.elements[2:] if site.shape else ()))


@rule("all-gather-start")
def _gather_start(site: Site) -> Shape:
    return tuple_of(_one_or_tuple(site.operands), _element(site.written, 1, "its shape"))


@rule("async-start")
def _async_start(site: Site) -> Shape:
    context = site.shape.elements[2:] if site.shape else [U32]
    return tuple_of(tuple_of(*site.operands), _called(site.callees[0], site.operands), *context)


@rule("async-update")
def _async_update(site: Site) -> Shape:
    return tuple_of(_element(site.operands[0], 0), _element(site.operands[0], 1), *site.written.elements[2:])


RULES["async-done"] = lambda site: _element(site.operands[0], 1)

# Arithmetic.

_COMPLEX = {"f32": "c64", "f64": "c128"}
_REAL = {"c64": "f32", "c128": "f64"}


def _alike(shapes: Sequence[Shape]) -> Shape:
    for other in shapes[1:]:
        hint = "convert" if other.dimensions == shapes[0].dimensions else "broadcast"
        if not other.fits(shapes[0]):
            raise Misfit(f"its operands are {shapes[0]} and {other}: expected one shape, as HLO has no implicit {hint}")
    return shapes[0]


@rule(*opcodes.UNARY, *opcodes.BINARY, "fma")
def _elementwise(site: Site) -> Shape:
    shape = _alike(site.arrays())
    is_whole = shape.element[0] in "psu"
    require(is_whole or site.opcode not in opcodes.ON_BITS, f"its operand is {shape}: expected integers or pred")
    require(not is_whole or site.opcode not in opcodes.ON_FLOATS, f"its operand is {shape}: expected floats")
    if site.opcode in ("compare", "is-finite"):
        return shape.of("pred")
    if site.opcode == "complex" and shape.element in _COMPLEX:
        return shape.of(_COMPLEX[shape.element])
    if site.opcode in ("abs", "real", "imag") and shape.element in _REAL:
        return shape.of(_REAL[shape.element])
    return shape


RULES["convert"] = lambda site: site.arrays()[0].of(site.written.element if site.written.is_array else "f32")


@rule("select")
def _select(site: Site) -> Shape:
    which, *choices = site.arrays()
    shape = _alike(choices)
    require(which.fits(shape.of("pred")) or which.fits(PRED), f"it selects by {which}: expected {shape.of('pred')}")
    return shape


@rule("clamp")
def _clamp(site: Site) -> Shape:
    low, shape, high = site.arrays()
    return _alike([shape, *(bound for bound in (low, high) if not bound.fits(Shape(shape.element)))])


@rule("map")
def _map(site: Site) -> Shape:
    result = _called(site.callees[0], [Shape(shape.element) for shape in site.arrays()])
    require(result.is_array and not result.rank, f"{site.callees[0].name} returns {result}: expected a scalar")
    return _alike([shape.of(result.element) for shape in site.operands])


def _product_type(site: Site) -> str:
    """The result may have a wider type than the operands."""
    return site.shape.element if site.shape and site.shape.is_array else site.operands[0].element


@rule("dot")
def _dot(site: Site) -> Shape:
    sizes: dict[str, list[list[int]]] = {"batch": [], "contracting": [], "free": []}
    for side, shape in zip(("lhs", "rhs"), site.arrays()):
        axes = {kind: site.axes(f"{side}_{kind}_dims", shape.rank) for kind in ("batch", "contracting")}
        axes["free"] = [axis for axis in range(shape.rank) if axis not in axes["batch"] + axes["contracting"]]
        for kind, chosen in axes.items():
            sizes[kind].append([shape.dimensions[axis] for axis in chosen])
    for kind in ("batch", "contracting"):
        left, right = sizes[kind]
        require(left == right, f"its {kind} dimensions have the sizes {left} and {right}: expected the same")
    return array(_product_type(site), sizes["batch"][0] + sizes["free"][0] + sizes["free"][1])


# Moving elements about.


@rule("broadcast")
def _broadcast(site: Site) -> Shape:
    (operand,) = site.arrays()
    result = site.written
    sizes = list(result.dimensions)
    for axis, size in zip(site.axes("dimensions", result.rank, operand.rank), operand.dimensions):
        sizes[axis] = size
    return array(operand.element, sizes)


@rule("reshape")
def _reshape(site: Site) -> Shape:
    (operand,) = site.arrays()
    result = site.written
    require(operand.count == result.count, f"it reshapes {operand} to {result}: expected as many elements")
    return array(operand.element, result.dimensions)


@rule("transpose")
def _transpose(site: Site) -> Shape:
    (operand,) = site.arrays()
    order = site.axes("dimensions", operand.rank, operand.rank)
    layout = ",".join(str(order.index(axis)) for axis in operand.minor_to_major) if operand.layout else ""
    return replace(array(operand.element, (operand.dimensions[axis] for axis in order)), layout=layout)


@rule("reverse")
def _reverse(site: Site) -> Shape:
    site.axes("dimensions", site.arrays()[0].rank)
    return site.operands[0]


def slices(site: Site) -> list[range]:
    written = site.texts.get("slice", "").replace(" ", "")
    found = re.findall(r"\[(-?\d{1,19}):(-?\d{1,19})(?::([1-9]\d{0,17}))?\]", written)
    return [range(int(start), int(limit), int(step or 1)) for start, limit, step in found]


@rule("slice")
def _slice(site: Site) -> Shape:
    (operand,) = site.arrays()
    ranges = slices(site)
    inside = all(0 <= part.start <= part.stop <= size for part, size in zip(ranges, operand.dimensions))
    require(inside and len(ranges) == operand.rank, f"expected a range within each dimension of {operand} in slice=")
    return array(operand.element, (-((part.start - part.stop) // part.step) for part in ranges))


@rule("dynamic-slice")
def _dynamic_slice(site: Site) -> Shape:
    operand = site.arrays()[0]
    sizes = site.numbers("dynamic_slice_sizes")
    inside = len(sizes) == operand.rank and all(0 <= a <= b for a, b in zip(sizes, operand.dimensions))
    require(inside, f"it takes the sizes {sizes} from {operand}: expected one size within each dimension")
    return array(operand.element, sizes)


@rule("dynamic-update-slice")
def _dynamic_update(site: Site) -> Shape:
    operand, update = site.arrays()[:2]
    inside = update.rank == operand.rank and all(a <= b for a, b in zip(update.dimensions, operand.dimensions))
    require(inside, f"it puts {update} into {operand}: expected an update that fits")
    return operand


@rule("concatenate")
def _concatenate(site: Site) -> Shape:
    first = site.arrays()[0]
    (axis,) = site.axes("dimensions", first.rank, 1)
    sizes = list(first.dimensions)
    for shape in site.operands[1:]:
        expected = [*first.dimensions[:axis], *shape.dimensions[axis : axis + 1], *first.dimensions[axis + 1 :]]
        fits = shape.rank == first.rank and shape.fits(array(first.element, expected))
        require(fits, f"it joins {first} and {shape}: expected them to differ in dimension {axis} only")
        sizes[axis] += shape.dimensions[axis]
    return array(first.element, sizes)


def per_dimension(written: str) -> list[list[int]]:
    """The numbers in `1_2x0_-1`."""
    require(re.fullmatch(r"(-?\d{1,18}([_x]|$))*", written, re.ASCII), f"expected numbers such as 1_2x0_1 in {written}")
    return [[int(number) for number in part.split("_") if number] for part in written.split("x") if part]


@rule("pad")
def _pad(site: Site) -> Shape:
    operand = site.arrays()[0]
    padding = [[*part, 0, 0][:3] for part in per_dimension(site.texts.get("padding", ""))]
    require(len(padding) == operand.rank, f"expected padding= for each dimension of {operand}")
    sizes = [low + high + n + inner * max(n - 1, 0) for n, (low, high, inner) in zip(operand.dimensions, padding)]
    return array(operand.element, sizes)


@rule("gather")
def _gather(site: Site) -> Shape:
    operand, indices = site.arrays()
    vector = site.number("index_vector_dim")
    dropped = site.numbers("collapsed_slice_dims") + site.numbers("operand_batching_dims")
    window = [size for axis, size in enumerate(site.numbers("slice_sizes")) if axis not in dropped]
    batch = [size for axis, size in enumerate(indices.dimensions) if axis != vector]
    rank = len(window) + len(batch)
    offsets = site.axes("offset_dims", rank, len(window))
    return array(operand.element, [(window if axis in offsets else batch).pop(0) for axis in range(rank)])


RULES["scatter"] = lambda site: _one_or_tuple(site.arrays()[: len(site.operands) // 2])
RULES["sort"] = lambda site: _one_or_tuple(site.arrays())
RULES["get-dimension-size"] = lambda _: S32
RULES |= dict.fromkeys(
    ("select-and-scatter", "set-dimension-size", "cholesky", "batch-norm-inference"), lambda site: site.arrays()[0]
)
RULES["triangular-solve"] = lambda site: site.arrays()[1]

# Reductions and windows.


class Window(NamedTuple):
    """One dimension of a window."""

    size: int
    stride: int
    low: int
    high: int
    lhs_dilate: int
    rhs_dilate: int
    reversed: int

    def count(self, size: int) -> int:
        """How often it fits into a dimension."""
        padded = self.low + _dilated(size, self.lhs_dilate) + self.high
        return max((padded - _dilated(self.size, self.rhs_dilate)) // self.stride + 1, 0)


def _dilated(size: int, dilation: int) -> int:
    return (size - 1) * dilation + 1 if size else 0


def windows(site: Site, rank: int) -> list[Window]:
    written = dict(re.findall(r"(\w+)\s*=\s*([\w-]+)", site.texts.get("window", "")))
    defaults = {"size": [1], "stride": [1], "pad": [0, 0], "lhs_dilate": [1], "rhs_dilate": [1], "rhs_reversal": [0]}
    columns = [per_dimension(written[key]) if key in written else [usual] * rank for key, usual in defaults.items()]
    rows = [[number for part in parts for number in part] for parts in zip(*columns)]
    fine = all(len(column) == rank for column in columns) and all(len(row) == 7 and row[1] > 0 for row in rows)
    require(fine, f"expected a window of {rank} dimensions, with strides above 0")
    return [Window(*row) for row in rows]


def _reduced(site: Site, sizes: Sequence[int]) -> Shape:
    """The reducer takes the values so far and then the next elements, which may have a narrower type."""
    callee = site.callees[0]
    count = len(site.operands) // 2
    _alike([shape.of(site.operands[0].element) for shape in site.operands[:count]])
    results = callee.result.elements or (callee.result,)
    fine = len(results) == count and len(callee.parameters) == len(site.operands) == 2 * count
    require(fine, f"expected an initial value for each input, and {callee.name} to take two scalars for each")
    return _one_or_tuple([array(result.element, sizes) for result in results])


@rule("reduce")
def _reduce(site: Site) -> Shape:
    axes = site.axes("dimensions", site.arrays()[0].rank)
    return _reduced(site, [size for axis, size in enumerate(site.operands[0].dimensions) if axis not in axes])


@rule("reduce-window")
def _reduce_window(site: Site) -> Shape:
    operand = site.arrays()[0]
    return _reduced(site, [w.count(size) for w, size in zip(windows(site, operand.rank), operand.dimensions)])


def dimension_labels(site: Site) -> list[str]:
    labels = re.split("_|->", site.texts.get("dim_labels", ""))
    spatial = "".join(map(str, range(site.arrays()[0].rank - 2)))
    fine = [*map(sorted, labels)] == [sorted(spatial + letters) for letters in ("bf", "io", "bf")]
    require(fine and site.operands[1].rank == site.operands[0].rank, "expected dim_labels such as b01f_01io->b01f")
    return labels


@rule("convolution")
def _convolution(site: Site) -> Shape:
    *sides, result = dimension_labels(site)
    given, kernel = (dict(zip(labels, shape.dimensions)) for labels, shape in zip(sides, site.operands))
    features = site.number("feature_group_count", 1)
    batches = max(site.number("batch_group_count", 1), 1)
    matches = given["f"] == kernel["i"] * features or len(site.operands) > 2  # a sparse kernel leaves some out
    require(matches, f"its input has {given['f']} features: expected {kernel['i'] * features}, as its kernel takes")
    sizes = {str(k): w.count(given[str(k)]) for k, w in enumerate(windows(site, len(result) - 2))}
    sizes |= {"b": given["b"] // batches, "f": kernel["o"]}
    return array(_product_type(site), map(sizes.__getitem__, result))
