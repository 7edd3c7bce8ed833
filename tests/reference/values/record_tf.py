"""Records what TensorFlow's CPU kernels give, for each op that `tk.run` knows.

    python -m tests.reference.values.record_tf      with tensorflow-cpu==2.22.0

Operands are fed and Grappler is off, so that each answer is the kernel's own. An elementwise op is also run on one
element at a time, since Eigen treats the end of a vector in another way than the rest.
"""

import itertools
import json
import os
import random
from functools import lru_cache

os.environ |= {"TF_ENABLE_ONEDNN_OPTS": "0", "TF_CPP_MIN_LOG_LEVEL": "3"}

import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.python.framework import op_def_registry

from tests import recorded_values
from tests.recorded_values import dtype, packed, unpacked
from tests.reference.values.common import (
    COMPLEX,
    FLOATS,
    INTEGERS,
    WILD_COMPLEX,
    counting,
    edges,
    in_a_child,
    pairs,
    tiny,
)

NUMBERS = [*FLOATS, *INTEGERS, *COMPLEX]
DTYPES = [*NUMBERS, "bool", "string"]
UNARY = """Abs Ceil Cos Erf Exp Floor IsFinite Log Log1p LogicalNot Neg OnesLike Relu Round Rsqrt Sigmoid Sign Sin Sqrt
    Square Tan Tanh ZerosLike"""
DIVIDING = "Div FloorDiv FloorMod RealDiv TruncateDiv"
BINARY = f"""{DIVIDING} Add AddN AddV2 DivNoNan Equal Greater GreaterEqual Less LessEqual LogicalAnd LogicalOr Maximum
    Minimum Mul NotEqual Pow ReluGrad SquaredDifference Sub TanhGrad"""
SHAPES = [(), (0,), (1,), (3,), (1, 1), (2, 1), (2, 3), (0, 3), (2, 0), (2, 1, 3)]
CHANCE = random.Random(1)


# Writing a case.


def enum(array):
    return tf.dtypes.as_dtype(array.dtype).as_datatype_enum


def attribute(kind, value):
    if kind.startswith("list("):
        return "list { " + " ".join(attribute(kind[5:-1], item) for item in value) + " }"
    if kind == "shape":
        sizes = "unknown_rank: true" if value is None else " ".join(f"dim {{ size: {size} }}" for size in value)
        return f"shape {{ {sizes} }}"
    if kind == "func":
        return f'func {{ name: "{value}" }}'
    return f"{kind if kind == 'type' else kind[0]}: {json.dumps(value)}"


def node(name, op, inputs=(), **attributes):
    kinds = {known.name: known.type for known in op_def_registry.get(op).attr}
    texts = [f'attr {{ key: "{key}" value {{ {attribute(kinds[key], v)} }} }}' for key, v in attributes.items()]
    return f'node {{ name: "{name}" op: "{op}" input: {json.dumps(list(inputs))} {" ".join(texts)} }}\n'


def type_attributes(op, operands):
    """Those that follow from the operands. Where two operands disagree, the first has its way."""
    definition, found, rest = op_def_registry.get(op), {}, list(operands)
    for argument in definition.input_arg:
        is_list = argument.number_attr or argument.type_list_attr
        count = len(operands) - len(definition.input_arg) + 1 if is_list else 1
        taken, rest = rest[:count], rest[count:]
        if argument.number_attr:
            found[argument.number_attr] = count
        if argument.type_list_attr:
            found[argument.type_list_attr] = [enum(array) for array in taken]
        if argument.type_attr:
            found.setdefault(argument.type_attr, enum(taken[0]))
    return found


def tensor(data):
    array = np.asarray(data)
    is_index = isinstance(data, int | list | tuple) and array.dtype != bool
    return array.astype(np.int32) if is_index else array


def graph_case(op, nodes, operands, fetches, **more):
    fed = "".join(node(f"x{k}", "Placeholder", dtype=enum(array), shape=None) for k, array in enumerate(operands))
    return {"op": op, "program": fed + nodes, "inputs": [*map(packed, operands)], "fetches": fetches, **more}


def case(op, *operands, results=1, is_open=False, by_element=False, **attributes):
    operands = [*map(tensor, operands)]
    nodes = node("op", op, [f"x{k}" for k in range(len(operands))], **type_attributes(op, operands), **attributes)
    fetches = [f"op:{k}" for k in range(results)] or ["^op"]
    return graph_case(op, nodes, operands, fetches, is_open=is_open, by_element=by_element)


def floats(*shape):
    return counting("float32", *shape)


def some(choices, count):
    return [CHANCE.choice(choices) for _ in range(count)]


# The cases.


def elementwise():
    for op, name in itertools.product(UNARY.split(), DTYPES):
        yield case(op, edges(name), by_element=True, is_open=(op, name) == ("Erf", "float64"))
        if name in FLOATS:
            yield case(op, tiny(name), by_element=True, is_open=op == "Log")
            yield case(op, np.linspace(-9, 9, 40).astype(dtype(name)), by_element=True)
        if name in COMPLEX:
            yield case(op, np.array(WILD_COMPLEX, name), by_element=True, is_open=True)
    for op, shape in itertools.product(UNARY.split(), [(), (0, 2)]):
        yield case(op, counting("bool" if "Logical" in op else "float32", *shape))
    for op, name in itertools.product(BINARY.split(), DTYPES):
        left, right = pairs(edges(name), edges(name))
        if name in INTEGERS and op in (*DIVIDING.split(), "Pow"):
            overflows = (left == np.iinfo(name).min) & (left < 0) & (right == -1)
            is_refused = right < 0 if op == "Pow" else right == 0
            yield case(op, left, right)
            yield case(op, left[overflows], right[overflows], is_open=True)
            yield case(op, left[:0], np.zeros((), name))
            left, right = left[~is_refused & ~overflows], right[~is_refused & ~overflows]
        yield case(op, left, right, by_element=True)
        if name in FLOATS:
            yield case(op, *pairs(tiny(name), tiny(name)), by_element=True, is_open=op == "Pow")
        if name in COMPLEX:
            yield case(op, *pairs(*[np.array(WILD_COMPLEX, name)] * 2), by_element=True, is_open=True)
    for op in BINARY.split():
        name = "bool" if "Logical" in op else "float32"
        for left, right in [((), ()), ((2, 1), (3,)), ((0, 3), (1,)), ((2,), (3,)), ((3,), ()), ((2, 3), (3, 2))]:
            yield case(op, counting(name, *left), counting(name, *right))
        yield case(op, counting(name, 2, 1, 2, 1, 2, 1), counting(name, 1, 2, 1, 2, 1, 2))
        yield case(op, floats(2), counting("float64", 2))
    for op, size in itertools.product(("Equal", "NotEqual"), (1, 2, 3)):
        yield case(op, floats(3), floats(size), incompatible_shape_error=False)
    for name in FLOATS:
        yield case("FloorDiv", *(np.array(x, dtype(name)) for x in ([1, 6, -1, 0.3], [0.1, 0.2, 0.1, 0.1])))
        for exponent in (2, 0.5, -1, 0, -0.5):
            yield case("Pow", edges(name), np.array(exponent, dtype(name)))
        yield case("Round", np.array([0.5, 1.5, -0.5, -2.5, 0.49999997, 2047], dtype(name)), by_element=True)
        yield case("SquaredDifference", *(np.array([x], dtype(name)) for x in (100.5, 0.01)))
    yield case("Erf", np.float64([1e100, -1e153]))
    for count in (1, 3, 9):
        yield case("AddN", *[floats(2)] * count)


def casts():
    for source, target, truncate in itertools.product(DTYPES, DTYPES, (False, True)):
        values, kind = edges(source), tf.as_dtype(target).as_datatype_enum
        if source in FLOATS + COMPLEX:
            values = np.append(values, np.array([1.9999999, 1.00390626, -0.9, 1 / 3, 70000.7], dtype(source)))
        elif source in INTEGERS:
            values = np.append(values, np.array([259, 2051, 2**24 + 3, 2**24 + 2**16 + 1]).astype(source))
        if source in FLOATS + COMPLEX and target in INTEGERS:
            whole = np.trunc(values.astype(complex).real)
            fits = (whole >= np.iinfo(target).min) & (whole < np.iinfo(target).max)
            yield case("Cast", values[~fits], DstT=kind, Truncate=truncate, is_open=True, by_element=True)
            values = values[fits]
        is_open = truncate and (source, target) == ("float64", "complex64")  # TensorFlow drops every digit
        yield case("Cast", values, DstT=kind, Truncate=truncate, by_element=True, is_open=is_open)


def reductions():
    for op in ("Sum", "Mean", "Max", "Min", "Prod", "All", "Any"):
        usual = "bool" if op in ("All", "Any") else "float32"
        for name in DTYPES:
            yield case(op, counting(name, 2, 3), 1)
            yield case(op, counting(name, 2, 0), 1)
            yield case(op, counting(name, 0), 0)
            yield case(op, edges(name), [])
            both = np.stack(pairs(edges(name), edges(name)))
            yield case(op, both[:, both.any(0)] if name in FLOATS else both, 0)
        for axes in ([], 0, -1, [0, 2], [2, -3], [1, 1], [1, -2], 3, -4, [[0], [1]], np.int64([1]), np.int16(1)):
            for keep_dims in (False, True):
                yield case(op, counting(usual, 2, 3, 2), axes, keep_dims=keep_dims)
        for shape, axes in itertools.product([(), (0, 3), (1,)], [[], 0, -1, 1]):
            yield case(op, counting(usual, *shape), axes)
    yield case("Mean", np.int64([2**62 + 1, 2**53 + 1, 5]), 0)
    yield case("Mean", np.int64([-(2**60) - 1, -2]), 0)
    for op, name in itertools.product(("Sum", "Mean"), FLOATS):
        yield case(op, np.ones(5000, dtype(name)), 0, is_open=name == "float16")
        yield case(op, np.ones((5000, 2), dtype(name)), 0, is_open=name == "float16")
    for name in FLOATS:
        is_short, ones = name.endswith("16"), np.ones((5000, 2), dtype(name))
        yield case("Prod", np.full(300, 1 + 2**-6 if is_short else -1, dtype(name)), 0, is_open=is_short)
        yield case("AddN", *ones[:300], is_open=is_short)
        yield case("BiasAddGrad", ones, is_open=name == "bfloat16")
        yield case("MatMul", ones, ones, transpose_a=True)
    for name in INTEGERS:
        yield case("Mean", np.full((300, 2), np.iinfo(name).max, name), 0)


def networks():
    for name in DTYPES:
        yield case("MatMul", counting(name, 2, 3), counting(name, 3, 2))
        yield case("MatMul", edges(name)[:, None], edges(name)[None, :2])
        yield case("BiasAdd", np.stack([edges(name)] * 2), edges(name)[::-1])
        yield case("BiasAddGrad", counting(name, 2, 3))
        yield case("Softmax", counting(name, 2, 3))
        yield case("CheckNumerics", counting(name, 2), message="m")
    for name in FLOATS:
        yield case("Softmax", np.stack(pairs(edges(name), edges(name)), 1))
        for value in (np.nan, np.inf, -np.inf):
            yield case("CheckNumerics", np.array([1, value], dtype(name)), message="m")
    shapes = [(2, 3), (3, 2), (3,), (0, 3), (3, 0), (2, 3, 3)]
    for left, right, a, b in itertools.product(shapes, shapes, (False, True), (False, True)):
        yield case("MatMul", floats(*left), floats(*right), transpose_a=a, transpose_b=b)
    yield case("MatMul", floats(2, 2), floats(2, 2), grad_a=True, grad_b=True)
    for shape in [*SHAPES, (1, 2, 2, 2), (2, 3, 1, 2), (1, 3, 2, 1, 2), (1, 3, 1, 2, 1, 2)]:
        yield case("Softmax", floats(*shape))
        for layout in ("NHWC", "NCHW"):
            yield case("BiasAddGrad", floats(*shape), data_format=layout)
            for bias in [(), (1,), (2,), (3,), (1, 3)]:
                yield case("BiasAdd", floats(*shape), floats(*bias), data_format=layout)
    yield case("BiasAdd", floats(2, 2), floats(2), data_format="CHWN", is_open=True)
    yield case("BiasAddGrad", floats(2, 2), data_format="CHWN", is_open=True)


def on_every_dtype():
    for name in DTYPES:
        row, block = edges(name), counting(name, 2, 3)
        for op in ("Identity", "Snapshot", "StopGradient", "PreventGradient", "Shape", "Size", "Rank", "LoopCond"):
            yield case(op, row[1:2].reshape(()) if op == "LoopCond" else row)
        yield case("IdentityN", row, 1, results=2)
        yield case("EnsureShape", row, shape=[-1])
        yield case("Select", counting("bool", len(row)), row, row[::-1])
        yield case("SelectV2", counting("bool", 2, 1), row, row[::-1])
        yield case("Fill", [2], row[-1:].reshape(()))
        yield case("BroadcastTo", row, [2, len(row)])
        yield case("Reshape", block, [3, -1])
        yield case("ExpandDims", row, -1)
        yield case("Squeeze", row[None])
        yield case("Transpose", block, [1, 0])
        yield case("Tile", row, [2])
        yield case("ConcatV2", row, row[:1], 0)
        yield case("Pack", row, row[::-1])
        yield case("Unpack", block, num=2, results=2)
        yield case("Split", 1, block, num_split=3, results=3)
        yield case("Slice", block, [0, 1], [1, 2])
        yield case("StridedSlice", block, [1, 2], [2, 0], [1, -1])
        yield case("Range", *(counting(name, 4)[k : k + 1].reshape(()) for k in (1, 2, 0)))
        yield case("StringFormat", row, summarize=-1)
        yield case("StringFormat", row[-1:].reshape(()))
        yield case("Assert", True, row, results=0)
        for index in (counting(name, 1), counting(name, 2)[1:]) if name not in ("int32", "string") else ():
            yield case("Fill", index, floats())
            yield case("BroadcastTo", floats(), index)
            yield case("Reshape", floats(3), index)
            yield case("ExpandDims", floats(2), index)
            yield case("Tile", floats(2), index)
            yield case("Slice", floats(7), index, index)
            yield case("StridedSlice", floats(7), index, index, index)


def shapes():
    sizes = [[], 3, [3], [6], [-1], [0], [-1, -1], [2, -1], [4, -1], [0, -1], [-2, 3], [2, 3], [2, 2, 3], [[2, 3]]]
    for shape in SHAPES:
        array = floats(*shape)
        yield case("Rank", array)
        yield case("Fill", [2], array)
        yield case("Assert", np.ones(shape, bool), array, results=0, summarize=1)
        yield case("LoopCond", np.ones(shape, bool))
        yield case("PrintV2", counting("string", *shape), results=0, output_stream="log(info)", end="")
        for op, kind in itertools.product(("Shape", "Size"), (tf.int32, tf.int64)):
            yield case(op, array, out_type=kind.as_datatype_enum)
        for op, wanted in itertools.product(("Reshape", "BroadcastTo", "Tile"), sizes):
            yield case(op, array, wanted)
        for wanted in (None, [], [-1], [3], [-1, 3], [2, 1]):
            yield case("EnsureShape", array, shape=wanted)
        for order in ([], 0, [0], [1, 0], [0, 0], [-1, 0], [0, 2], [2, 0, 1], [-1, -2, -3]):
            yield case("Transpose", array, order)
        for axes in ([], [0], [1], [-1], [1, 1], [1, -1], [0, 1], [3], [-4]):
            yield case("Squeeze", array, squeeze_dims=axes)
        for axis in (0, 1, 2, -1, -2, -3, [0], [0, 1], np.int64(0)):
            yield case("ExpandDims", array, axis)
            yield case("ConcatV2", array, array, axis)
            for count in (1, 2, 3):
                yield case("Split", axis, array, num_split=count, results=count)
            for sizes in ([1, 1], [1, 2], [-1, 1], [0, -1], [-1, -1], [4, -1], [-2, 4]):
                yield case("SplitV", array, sizes, axis, num_split=2, results=2)
        for axis in (0, 1, 2, -1, -3):
            yield case("Pack", array, axis=axis)
            yield case("Pack", array, array + 1, axis=axis)
            for count in (1, 2, 3):
                yield case("Unpack", array, axis=axis, num=count, results=count)
        for other in SHAPES:
            yield case("ConcatV2", array, floats(*other), 0)
            yield case("Pack", array, floats(*other))
            for op in ("Select", "SelectV2"):
                yield case(op, counting("bool", *other), array, array + 1)
                yield case(op, True, array, floats(*other))
    for wanted in sizes:
        yield case("Fill", wanted, floats())
    yield case("Select", [1, 0], floats(2), floats(2))
    yield case("ConcatV2", floats(2), counting("int32", 2), 0)
    yield case("Assert", False, floats(2), results=0)
    yield case("PreventGradient", floats(2), message="m")
    for op in ("NoOp", "ControlTrigger"):
        yield case(op, results=0)
    yield case("PlaceholderWithDefault", floats(2), shape=[-1])


def slices():
    for start, size in itertools.product(range(-2, 5), repeat=2):
        yield case("Slice", floats(3), [start], [size])
    for shape, (start, size) in itertools.product(
        SHAPES, [([], []), (0, 1), ([0], [0]), ([1], [0]), ([0, 1], [-1, -1])]
    ):
        yield case("Slice", floats(*shape), start, size)
    for _ in range(500):
        count = CHANCE.choice([0, 1, 1, 2, 2, 3, 4])
        names = [name for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis") if CHANCE.random() < 0.35]
        masks = {f"{name}_mask": CHANCE.randrange(2 ** (count + 1)) for name in names}
        bounds = [some([-5, -2, -1, 0, 0, 1, 2, 3, 2**31 - 1], count) for _ in range(2)]
        strides = some([1, 1, 1, 1, 1, 2, -1, -1, -2, 0], count)
        shape = CHANCE.choice([(), (4,), (0, 3), (3, 4), (3, 4), (2, 3, 4), (2, 3, 4)])
        yield case("StridedSlice", np.arange(np.prod(shape), dtype="f").reshape(shape), *bounds, strides, **masks)
    yield case("StridedSlice", floats(2, 2), [0, 0], [1], [1, 1])
    yield case("StridedSlice", floats(2), 0, 1, 1)


def ranges():
    for name, bounds in itertools.product(("int32", "float32"), itertools.product((0, 5, -4), (0, 5), (0, 2, -3))):
        yield case("Range", *(np.array(bound, name) for bound in bounds))
    for name, bounds in itertools.product(FLOATS, [(0, 1, 0.1), (1, 1.3, 0.1), (0.1, 30, 0.3), (0, np.inf, 1)]):
        yield case("Range", *(np.array(bound, dtype(name)) for bound in bounds))
    yield case("Range", *np.int32([-(2**31), 2**31 - 1, 2**30]), is_open=True)
    yield case("Range", *np.int64([2**62, 2**62 + 3, 1]))
    yield case("Range", *np.int64([0, 2**62 + 1, 2**61]))
    yield case("Range", [0], [3], [1])
    yield case("Range", [0, 1], 3, 1)


def formats():
    for shape, summarize in itertools.product([*SHAPES, (7,), (8, 7), (3, 3, 3)], (-1, 0, 1, 3)):
        yield case("StringFormat", floats(*shape) / np.float32(3), summarize=summarize)
    yield case("StringFormat", floats(), 2, template="a {} b {}", placeholder="{}")
    yield case("StringFormat", floats(), template="%s and %s")
    yield case("StringFormat", floats(), template="none")
    yield case("StringFormat", template="none")
    yield case("StringFormat", np.float32([1e-5, 123456.7, 1234567, 1e10, 0.0001]))
    yield case("StringFormat", np.array(["a'b\"c\\", "\t\x01\x7f"], object))


def variable_case(op, first, *operands, declared=None, kind=None, **attributes):
    """An op on a variable that was given a first value, or none. It fetches what the op gives, or else the variable."""
    known, inputs = op_def_registry.get(op), [*map(tensor, operands)]
    is_reference, held = known.input_arg[0].is_ref, enum(inputs[0] if first is None and inputs else tensor(first))
    declared = np.shape(first) if declared is None else declared
    nodes = node("v", "VariableV2" if is_reference else "VarHandleOp", dtype=held, shape=declared, shared_name="v")
    setting = {"T": held} if is_reference else {"dtype": held}
    nodes += node("set", "Assign" if is_reference else "AssignVariableOp", ["v", f"x{len(inputs)}"], **setting)
    attributes |= {
        a.name: kind or enum(inputs[-1] if inputs else first) for a in known.attr if a.name in ("T", "dtype")
    }
    is_set = first is not None and np.shape(first) == tuple(declared)
    nodes += node("op", op, ["v", *(f"x{k}" for k in range(len(inputs))), *["^set"] * is_set], **attributes)
    nodes += "" if known.output_arg else node("after", "ReadVariableOp", ["v", "^op"], dtype=held)
    fed = [*inputs, inputs[0] if first is None else first]
    return graph_case(op, nodes, fed, ["op:0" if known.output_arg else "after:0"])


def variables():
    updates = ["AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp", "Assign", "AssignAdd", "AssignSub"]
    descents = ["ResourceApplyGradientDescent", "ApplyGradientDescent"]
    reads = ["ReadVariableOp", "VarIsInitializedOp", "VariableShape", "RefIdentity", "DisableCopyOnRead"]
    for name in DTYPES:
        old, new = pairs(edges(name), edges(name))
        yield from (variable_case(op, old, new) for op in updates)
        yield from (variable_case(op, counting(name, 3), counting(name), counting(name, 3)) for op in descents)
        yield from (variable_case(op, edges(name)) for op in reads)
    for old, new in itertools.product([(), (1,), (3,), (0,), (2, 3)], repeat=2):
        yield from (variable_case(op, floats(*old), floats(*new) + 1) for op in updates)
        yield from (variable_case(op, floats(*old), floats(), floats(*new)) for op in descents)
        yield from (variable_case(op, floats(3), floats(*old), floats(*new), use_locking=True) for op in descents)
        for op, validate in itertools.product(("Assign", "AssignVariableOp"), (False, True)):
            yield variable_case(op, floats(*old), floats(*new), validate_shape=validate)
            yield variable_case(op, None, floats(*new), declared=old, validate_shape=validate)
    for op in updates:
        yield variable_case(op, floats(2), counting("int32", 2))
        yield variable_case(op, None, floats(2), declared=[2])
    yield from (variable_case(op, floats(2), floats(2), use_locking=True) for op in updates[3:])
    yield from (variable_case(op, floats(2), declared=[3]) for op in reads[:3])
    yield variable_case("ReadVariableOp", floats(2), kind=tf.int32.as_datatype_enum)
    yield variable_case("VariableShape", floats(2, 0), out_type=tf.int64.as_datatype_enum)


def branches():
    def function(name, op):
        body = node("y", op, ["x"], T=1).replace("node", "node_def", 1)
        output = op_def_registry.get(op).output_arg[0].name
        signature = f'name: "{name}" input_arg {{ name: "x" type: 1 }} output_arg {{ name: "r" type: 1 }}'
        return f'function {{ signature {{ {signature} }} {body} ret {{ key: "r" value: "y:{output}:0" }} }}'

    library = f"library {{ {function('f', 'Neg')} {function('g', 'Square')} }}"
    selectors = [edges(name)[k : k + 1].reshape(()) for name in DTYPES for k in (0, 1)]
    selectors += [np.float32("nan"), np.zeros(1, bool), np.zeros(0, bool), np.zeros(2, "i"), -1, 2, [0]]
    for selector in selectors:
        choices = [
            case(op, selector, floats(), then_branch="f", else_branch="g", Tout=[1]) for op in ("If", "StatelessIf")
        ]
        choices += [case(op, selector, floats(), branches=["f", "g"], Tout=[1]) for op in ("Case", "StatelessCase")]
        yield from (found | {"program": found["program"] + library} for found in choices)
        nodes = node("op", "Switch", ["x0", "x1"], T=1) + node("merge", "Merge", ["op:0", "op:1"], T=1, N=2)
        yield graph_case("Switch", nodes, [floats(), tensor(selector)], ["merge:0", "merge:1"])


# Running them.


@lru_cache(4)
def session(program):
    graph = tf.Graph()
    with graph.as_default():
        tf.import_graph_def(text_format.Parse(program, tf.compat.v1.GraphDef()), name="")
    config = tf.compat.v1.ConfigProto(inter_op_parallelism_threads=1, intra_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = -1
    return tf.compat.v1.Session(graph=graph, config=config)


def answers(found):
    def run(arrays):
        fed = {f"x{k}:0": array for k, array in enumerate(arrays)}
        given = session(found["program"]).run([name.lstrip("^") for name in found["fetches"]], fed)
        return [np.array(item, object) if isinstance(item, bytes) else item for item in given if item is not None]

    inputs = [*map(unpacked, found["inputs"])]
    if "shared_name" in found["program"]:
        session.cache_clear()
    try:
        given = [[*map(packed, run(inputs))]]
    except (tf.errors.OpError, ValueError, TypeError):
        return [None]
    if found.get("by_element") and len(inputs[0]):
        singles = [run([array[k : k + 1] for array in inputs])[0] for k in range(len(inputs[0]))]
        given.append([packed(np.concatenate(singles))])
    return given[:1] if json.dumps(given[0]) == json.dumps(given[-1]) else given


def main():
    kinds = (
        elementwise,
        casts,
        reductions,
        networks,
        on_every_dtype,
        shapes,
        slices,
        ranges,
        formats,
        variables,
        branches,
    )
    with np.errstate(all="ignore"):
        cases = sorted((found for kind in kinds for found in kind()), key=lambda found: (found["op"], found["program"]))
    for found, given in zip(cases, in_a_child(answers, cases)):
        found["answers"] = given or [None]
        found.pop("by_element", None)
    recorded_values.write("tensorflow", cases)
    print(len(cases), "cases")


if __name__ == "__main__":
    main()
