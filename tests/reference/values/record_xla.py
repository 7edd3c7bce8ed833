"""Records what XLA gives, for each opcode that `tk.run` computes.

    python -m tests.reference.values.record_xla PYTHON      with jaxlib; PYTHON has tensorflow-cpu==2.22.0

Each case is run in two ways: by the evaluator of TensorFlow 2.22's XLA, and compiled for the CPU by jaxlib. Only the
second can run a collective.
"""

import itertools
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

os.environ |= {"XLA_FLAGS": "--xla_force_host_platform_device_count=4", "TF_CPP_MIN_LOG_LEVEL": "3"}

import jax
import numpy as np
from jax.extend.backend import get_backend
from jaxlib import _hlo, _jax, xla_client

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

jax.config.update("jax_enable_x64", True)

ELEMENTS = {
    **dict(zip(FLOATS + COMPLEX, ("f16", "bf16", "f32", "f64", "c64", "c128"))),
    **{name: name.replace("uint", "u").replace("int", "s") for name in [*INTEGERS, "int4", "uint4"]},
    **{"bool": "pred", "float8_e4m3fn": "f8e4m3fn", "float8_e5m2": "f8e5m2"},
}
UNARY = """abs acos acosh asin asinh atanh cbrt ceil cosh cosine count-leading-zeros erf exponential
    exponential-minus-one floor imag is-finite log log-plus-one logistic negate not popcnt real round-nearest-afz
    round-nearest-even rsqrt sign sine sinh sqrt tan tanh"""
BINARY = """add and atan2 complex divide maximum minimum multiply or power remainder shift-left shift-right-arithmetic
    shift-right-logical subtract xor"""
CHANCE = random.Random(1)


# Writing a case.


def shape_of(array):
    return f"{ELEMENTS[array.dtype.name]}[{','.join(map(str, array.shape))}]"


def braced(numbers):
    return "{" + ",".join(map(str, numbers)) + "}"


def callee(name, root, *elements):
    taken = "".join(f"  p{k} = {element}[] parameter({k})\n" for k, element in enumerate(elements))
    return f"{name} {{\n{taken}  ROOT r = {root}\n}}\n"


def module(op, body, operands, callees="", is_open=False, header=""):
    taken = "".join(f"  x{k} = {shape_of(array)} parameter({k})\n" for k, array in enumerate(operands))
    program = f"HloModule m{header}\n{callees}ENTRY e {{\n{taken}  {body}\n}}\n"
    return {"op": op, "program": program, "inputs": [*map(packed, operands)], "is_open": is_open}


def case(op, *operands, shape=None, callees="", is_open=False, **attributes):
    """One instruction. XLA works its shape out if that is not given."""
    texts = "".join(f", {key}={braced(v) if isinstance(v, list) else v}" for key, v in attributes.items())
    line = f"{op}({', '.join(f'x{k}' for k in range(len(operands)))}){texts}"
    if shape is None:
        draft = module(op, f"ROOT r = {line}", operands, callees)["program"]
        printed = _hlo.hlo_module_from_text(draft).to_string()
        shape = printed.rpartition(" = ")[2].partition(f" {op}(")[0]
    return module(op, f"ROOT r = {shape} {line}", operands, callees, is_open)


def mapping(op, *operands, **more):
    """An elementwise instruction."""
    element = ELEMENTS[operands[-1].dtype.name]
    changes = {"f32": "c64", "f64": "c128"} if op == "complex" else {}
    changes = {"c64": "f32", "c128": "f64"} if op in ("abs", "real", "imag") else changes
    result = "pred" if op in ("compare", "is-finite") else changes.get(element, element)
    return case(op, *operands, shape=shape_of(operands[-1]).replace(element, result), **more)


def combining(name, opcode):
    element = ELEMENTS[name]
    return {"to_apply": "f", "callees": callee("f", f"{element}[] {opcode}(p0, p1)", element, element)}


def floats(*shape):
    return counting("float32", *shape)


def scalar(value, name="float32"):
    return np.array(value).astype(dtype(name))


def window(rank, sizes=None):
    choices = {"size": "123", "stride": "112", "pad": ("0_0", "1_0", "1_2", "-1_1"), "lhs_dilate": "112"}
    parts = {key: CHANCE.choices(some, k=rank) for key, some in (choices | {"rhs_dilate": "112"}).items()}
    parts |= {"size": sizes, "rhs_reversal": CHANCE.choices("01", k=rank)} if sizes else {}
    return "{" + " ".join(f"{key}={'x'.join(map(str, part))}" for key, part in parts.items()) + "}"


# The cases.


def elementwise():
    for name in ELEMENTS:
        values, wild = edges(name), np.array(WILD_COMPLEX, name if name in COMPLEX else complex)
        is_nibble = "int4" in name
        for op in UNARY.split():
            yield mapping(op, values, is_open=is_nibble and op in ("popcnt", "count-leading-zeros"))
        for op in BINARY.split():
            is_open = (is_nibble and "shift-right" in op) or (name in COMPLEX and op == "atan2")
            yield mapping(op, *pairs(values, values), is_open=is_open)
        if name in FLOATS:
            small = pairs(tiny(name), tiny(name))
            yield from (mapping(op, tiny(name), is_open=op in ("cbrt", "log")) for op in UNARY.split())
            yield from (mapping(op, *small, is_open=op in ("atan2", "power", "remainder")) for op in BINARY.split())
            yield mapping("compare", *small, direction="LT")
        if name in COMPLEX:
            yield from (mapping(op, wild, is_open=True) for op in UNARY.split())
            yield from (mapping(op, *pairs(wild, wild), is_open=True) for op in BINARY.split())
        for direction in ("EQ", "NE", "LT", "LE", "GT", "GE"):
            yield mapping("compare", *pairs(values, values), direction=direction)
            if "float" in name:
                yield mapping("compare", *pairs(values, values), direction=direction, type="TOTALORDER")
        yield mapping("select", counting("bool", len(values)), values, values[::-1])
        low, rest = pairs(values, np.arange(len(values) ** 2))
        yield mapping("clamp", low, *(column[rest] for column in pairs(values, values)))
    for shape in [(), (0, 2)]:
        for op in UNARY.split() + BINARY.split():
            is_on_bits = op in ("and", "or", "xor", "not", "popcnt", "count-leading-zeros") or "shift" in op
            operand = counting("int32" if is_on_bits else "float32", *shape)
            yield mapping(op, *[operand] * (1 if op in UNARY.split() else 2))
    yield mapping("select", scalar(True, "bool"), floats(2), floats(2) + 1)
    yield case("clamp", scalar(1), floats(5), scalar(4))
    yield mapping("compare", *pairs(edges("int32"), edges("int32")), direction="LT", type="SIGNED")
    yield mapping("compare", *pairs(edges("int32"), edges("int32")), direction="LT", type="UNSIGNED")
    for order in ("TOTAL", "PARTIAL"):
        yield mapping("compare", *pairs(edges("float32"), edges("float32")), direction="LT", order=order)
    yield mapping("exponential", floats(3), result_accuracy="{mode=highest}")
    for op in ("round-nearest-afz", "round-nearest-even"):
        yield mapping(op, np.float32([0.5, 1.5, -0.5, -0.2, -2.5, 0.49999997, 8388609]))


def conversions():
    for source, target in itertools.product(ELEMENTS, repeat=2):
        more = [1.00390626, -0.9, 70000.7, 2**31, 2**63] if "float" in source else [259, 2**24 + 2**16 + 1]
        values = np.append(edges(source), np.array(more).astype(dtype(source)))
        yield case("convert", values, shape=f"{ELEMENTS[target]}[{len(values)}]")
    names = ["float32", "int32", "uint8", "bfloat16", "float64", "uint16", "float8_e5m2", "int4"]
    for source, target in itertools.product(names, repeat=2):
        bits, wanted = (4 if name == "int4" else 8 * dtype(name).itemsize for name in (source, target))
        array = counting(source, 2, *[wanted // bits] * (wanted > bits))
        sizes = f"2,{bits // wanted}" if bits > wanted else "2"
        yield case("bitcast-convert", array, shape=f"{ELEMENTS[target]}[{sizes}]", is_open="int4" in (source, target))
    for shape in ("f32[3,2]{0,1}", "f32[6]{0}", "f32[3,2]{1,0}", "s32[2,3]{1,0}"):
        body = f"b = {shape} bitcast(x0)\n  ROOT r = {shape.partition('{')[0]} copy(b)"
        yield module("bitcast", body, [floats(2, 3)])


def on_every_dtype():
    for name, element in ELEMENTS.items():
        row, block, one = edges(name), counting(name, 2, 3), counting(name)
        index, add = scalar(1, "int32"), combining(name, "or" if name == "bool" else "add")
        yield module("constant", f"ROOT r = {shape_of(row)} constant({literal(row)})", [])
        yield case("reshape", block, shape=f"{element}[3,2]")
        yield case("transpose", block, dimensions=[1, 0])
        yield case("reverse", row, dimensions=[0])
        yield case("concatenate", row, row[:1], dimensions=[0])
        yield case("slice", row, slice="{[0:2]}", shape=f"{element}[2]")
        yield case("broadcast", row, dimensions=[1], shape=f"{element}[2,{len(row)}]")
        yield case("iota", iota_dimension=0, shape=f"{element}[300]")
        yield case("dynamic-slice", row, index, dynamic_slice_sizes=[1], shape=f"{element}[1]")
        yield case("dynamic-update-slice", row, row[:1], index, shape=shape_of(row))
        yield case("pad", row, one, padding="1_1_1")
        yield case("map", row, row[::-1], dimensions=[0], **add)
        yield case("dot", block, block, lhs_contracting_dims=[1], rhs_contracting_dims=[1])
        yield case("dot", row, row[:2], lhs_contracting_dims=[], rhs_contracting_dims=[], is_open=name in COMPLEX)
        yield case("convolution", block[None], counting(name, 1, 3, 2), window="{size=1}", dim_labels="b0f_0io->b0f")
        yield case("reduce", block, scalar(0, name), dimensions=[1], **add)
        yield case("reduce-window", block, scalar(0, name), window="{size=1x2}", **add)
        yield gather(row, np.int32([[1], [0]]))
        yield scatter(counting(name, 3), np.int32([[1], [1]]), counting(name, 2), add)
        if name not in COMPLEX:
            both = np.stack(pairs(row, row))
            yield case("reduce", both, row[0], dimensions=[0], **combining(name, "maximum"))
            order = "pred[] compare(p0, p1), direction=GT" + ", type=TOTALORDER" * ("float" in name)
            yield case("sort", row, dimensions=[0], to_apply="f", callees=callee("f", order, element, element))
            for largest in ("true", "false") if "int4" not in name else ():
                shape = f"({element}[{len(row)}], s32[{len(row)}])"
                yield case("topk", np.tile(row, 2), k=len(row), largest=largest, shape=shape)
        for start in edges(name)[[0, 1, -1]] if name in INTEGERS else ():
            yield case("dynamic-slice", floats(5), np.array(start), dynamic_slice_sizes=[2], shape="f32[2]")
            yield case("dynamic-update-slice", floats(5), floats(2), np.array(start), shape="f32[5]")
        if name in INTEGERS:
            yield gather(floats(300), row[:, None])
            yield scatter(floats(5), row[:, None], floats(len(row)), combining("float32", "add"))


def gather(array, indices, **more):
    how = {"offset_dims": [], "collapsed_slice_dims": [0], "start_index_map": [0], "index_vector_dim": 1}
    return case("gather", array, indices, **how | {"slice_sizes": [1]} | more)


def scatter(array, indices, updates, how, **more):
    usual = {"update_window_dims": [], "inserted_window_dims": [0], "scatter_dims_to_operand_dims": [0]}
    return case("scatter", array, indices, updates, **usual | {"index_vector_dim": 1} | how | more)


def movements():
    add = combining("float32", "add")
    for sizes in [(2, 3), (0, 3), (2, 0), (1, 1)]:
        array, (rows, columns) = floats(*sizes), sizes
        yield case("reshape", array, shape=f"f32[{rows * columns}]")
        yield case("transpose", array, dimensions=[1, 0])
        yield case("broadcast", array, dimensions=[2, 0], shape=f"f32[{columns},2,{rows}]")
        yield case("map", array, array + 1, dimensions=[0, 1], **combining("float32", "subtract"))
        yield case("slice", array, slice=f"{{[0:{rows}:2], [{columns}:{columns}]}}", shape=f"f32[{-(-rows // 2)},0]")
        yield case("dynamic-update-slice", floats(2, 3), array, *[scalar(1, "int32")] * 2, shape="f32[2,3]")
        yield case(
            "dynamic-slice",
            floats(2, 3),
            *[scalar(1, "int32")] * 2,
            dynamic_slice_sizes=[*sizes],
            shape=shape_of(array),
        )
        yield case(
            "topk", array, k=min(columns, 1), shape=f"(f32[{rows},{min(columns, 1)}], s32[{rows},{min(columns, 1)}])"
        )
        yield case("reduce-window", array, scalar(0), window="{size=1x2 pad=1_1x1_1}", **add)
        for padding in ("0_0x0_0", "1_2_1x0_1_2", "-1_2x2_-1_1"):
            yield case("pad", array, scalar(9), padding=padding)
        for axes in ([], [0], [1], [1, 0]):
            yield case("reverse", array, dimensions=axes)
            yield case("reduce", array, scalar(0), dimensions=axes, **add)
            yield case("reduce", array, scalar(-np.inf), dimensions=axes, **combining("float32", "maximum"))
            yield case("dot", array, array, lhs_contracting_dims=axes, rhs_contracting_dims=axes)
            yield case(
                "dot",
                array,
                array,
                lhs_batch_dims=axes,
                rhs_batch_dims=axes,
                lhs_contracting_dims=[],
                rhs_contracting_dims=[],
            )
        for axis in (0, 1):
            less = callee("f", "pred[] compare(p0, p1), direction=LT", "f32", "f32", "s32", "s32")
            yield case("concatenate", array, array + 1, array, dimensions=[axis])
            yield case("iota", iota_dimension=axis, shape=shape_of(array))
            for stable in ("true", "false"):
                yield case(
                    "sort",
                    array // 4,
                    counting("int32", *sizes),
                    dimensions=[axis],
                    is_stable=stable,
                    to_apply="f",
                    callees=less,
                )
    yield case("broadcast", scalar(2), dimensions=[], shape="f32[]")
    yield case("reduce", floats(600), scalar(0), dimensions=[0], **combining("float32", "maximum"))
    yield case("reduce", floats(3), scalar(10), dimensions=[0], **add)
    yield case("reduce", np.float32([-0.0]), scalar(-0.0), dimensions=[0], **add)
    yield case("reduce", np.ones(5000, "float16"), scalar(0, "float16"), dimensions=[0], **combining("float16", "add"))
    less = callee("f", "pred[] compare(p0, p1), direction=LT", "f32", "f32")
    yield case("sort", np.float32([1, np.nan, 1]), dimensions=[0], to_apply="f", callees=less)
    yield case(
        "sort", np.float32([3, np.nan, 1, 2, np.nan, 0, 5]), dimensions=[0], to_apply="f", callees=less, is_open=True
    )


def indexing():
    add, indices = combining("float32", "add"), np.int32([[0, 1], [2, 3], [-1, 0], [1, 9], [0, 1]])
    for vector, order in itertools.product((0, 1), ([0, 1], [1, 0])):
        given = indices if vector else indices.T
        where = {"start_index_map": order, "index_vector_dim": vector}
        yield gather(floats(3, 4), given, offset_dims=[0, 2], collapsed_slice_dims=[], slice_sizes=[2, 2], **where)
        yield gather(floats(3, 4), given, offset_dims=[1], slice_sizes=[1, 0], **where)
        where = {"scatter_dims_to_operand_dims": order, "index_vector_dim": vector}
        yield scatter(floats(3, 4), given, floats(5, 2), add, update_window_dims=[1], **where)
    rows = np.int32([[2], [0], [3]])
    batched = {"operand_batching_dims": [0], "start_indices_batching_dims": [0], "slice_sizes": [1, 1]}
    yield gather(floats(3, 4), rows, collapsed_slice_dims=[1], start_index_map=[1], **batched)
    batched = {"input_batching_dims": [0], "scatter_indices_batching_dims": [0], "inserted_window_dims": [1]}
    yield scatter(floats(3, 4), rows, floats(3), add, scatter_dims_to_operand_dims=[1], **batched)
    for places in (np.int32([0, 2]), np.int32([]), np.int32([2, 0, 2])):
        promises = {"indices_are_sorted": "true", "is_open": len(places) == 3}
        yield gather(floats(4), places, **promises)
        yield scatter(floats(4), places, floats(len(places)), add, unique_indices="true", **promises)
        yield scatter(floats(4), places, floats(len(places)), combining("float32", "subtract"))
    yield scatter(floats(0), rows, floats(3), add)


def windows():
    for _ in range(60):
        how, start = CHANCE.choice([("add", 0), ("maximum", -np.inf), ("add", 10), ("maximum", 4)])
        yield case("reduce-window", floats(4, 5), scalar(start), window=window(2), **combining("float32", how))
    for _ in range(80):
        features, batches = CHANCE.choice([(1, 1), (1, 1), (2, 1), (1, 2)])
        sizes, labels = CHANCE.choices((1, 2, 3), k=2), CHANCE.choice(["b01f_01io->b01f", "f10b_01io->1bf0"])
        groups = {"feature_group_count": features, "batch_group_count": batches}
        kernel = floats(*sizes, 4 // features, 2)
        yield case("convolution", floats(4, 4, 5, 4), kernel, window=window(2, sizes), dim_labels=labels, **groups)
    line = {"window": "{size=2 pad=1_1}", "dim_labels": "b0f_0io->b0f"}
    yield case("convolution", floats(1, 2, 1) + 1, np.float32([[[np.inf]], [[1]]]), **line)
    yield case("convolution", floats(0, 2, 1), floats(2, 1, 1), **line)
    yield case("convolution", floats(1, 0, 1), floats(2, 1, 1), operand_precision="{highest,highest}", **line)
    for name, (shape, count) in itertools.product(
        ("float32", "int8", "bfloat16"),
        [("size=2 stride=2", 3), ("size=3", 4), ("size=3 stride=2 pad=1_1", 3), ("size=1 pad=1_1", 8), ("size=7", 0)],
    ):
        element = ELEMENTS[name]
        callees = combining(name, "add")["callees"] + callee(
            "g", "pred[] compare(p0, p1), direction=GE", element, element
        )
        operands = counting(name, 6), counting(name, count), scalar(1, name)
        how = {"window": f"{{{shape}}}", "select": "g", "scatter": "f", "callees": callees}
        yield case("select-and-scatter", *operands, shape=f"{element}[6]", **how)


def products():
    inner = {"lhs_contracting_dims": [0], "rhs_contracting_dims": [0]}
    thirds = floats(4) / np.float32(3)
    yield case("dot", thirds, thirds, operand_precision="{highest,high}", **inner)
    for algorithm in ("unset", "dot_f32_f32_f32", "dot_bf16_bf16_f32", "dot_f16_f16_f16"):
        yield case("dot", thirds, thirds, algorithm=algorithm, **inner)
    for name, shape in [
        ("int8", "s32[]"),
        ("uint8", "s32[]"),
        ("bfloat16", "f32[]"),
        ("int8", "f32[]"),
        ("float32", "bf16[]"),
    ]:
        yield case("dot", *[scalar([100, 127, 3], name)] * 2, shape=shape, **inner)


def plumbing():
    negate = callee("f", "f32[] negate(p0)", "f32") + callee("g", "f32[] multiply(p0, p0)", "f32")
    for op in ("copy", "opt-barrier"):
        yield case(op, floats(2), shape="f32[2]")
    yield case("domain", floats(2), shape="f32[2]", domain='{kind="sharding", entry={replicated}, exit={replicated}}')
    yield case("tuple", floats(2), floats(0))
    yield case("call", floats(), to_apply="f", callees=negate)
    yield case("fusion", floats(), kind="kLoop", calls="f", callees=negate, shape="f32[]")
    for selector in (-1, 0, 1, 2):
        yield case(
            "conditional", scalar(selector, "int32"), floats(), floats(), branch_computations="{f,g}", callees=negate
        )
    for selector in edges("bool"):
        yield case(
            "conditional", selector, floats(), floats(), true_computation="f", false_computation="g", callees=negate
        )
    small = (
        "c {\n  p = f32[] parameter(0)\n  k = f32[] constant(50)\n  ROOT r = pred[] compare(p, k), direction=LT\n}\n"
    )
    for start in (3, 60, np.nan):
        yield case("while", scalar(start), condition="c", body="g", callees=negate + small)
    chains = {
        "get-tuple-element": "t = (f32[], f32[]) tuple(x0, x0)\n  ROOT r = f32[] get-tuple-element(t), index=1",
        "add-dependency": "t = token[] after-all()\n  ROOT r = f32[] add-dependency(x0, t)",
        "copy-start": "s = (f32[], f32[], u32[]) copy-start(x0)\n  ROOT r = f32[] copy-done(s)",
        "async-start": "s = ((f32[]), f32[], u32[]) async-start(x0), calls=f\n"
        "  u = ((f32[]), f32[], u32[]) async-update(s)\n  ROOT r = f32[] async-done(u)",
    }
    yield from (module(op, body, [floats()], negate) for op, body in chains.items())


def collectives():
    """Each device adds its number to the input, so that one input serves all."""

    def on_four(op, shape, attributes, name="float32", how="add", size=4, operands="own", partitions=1):
        element = ELEMENTS[name]
        lines = [
            "replica = u32[] replica-id()\n  partition = u32[] partition-id()",
            "twice = u32[] add(partition, partition)",
            f"id = u32[] add(replica, twice)\n  number = {element}[] convert(id)",
            f"numbers = {element}[{size}] broadcast(number), dimensions={{}}",
            f"own = {element}[{size}] {'xor' if name == 'bool' else 'add'}(x0, numbers)",
            f"ROOT r = {shape.replace('T', element)} {op}({operands}), {attributes}",
        ]
        header = f", replica_count={4 // partitions}, num_partitions={partitions}"
        callees = combining(name, how)["callees"]
        return module(op, "\n  ".join(lines), [counting(name, size)], callees, header=header) | {
            "replicas": 4 // partitions
        }

    for name in ELEMENTS:
        yield on_four("all-reduce", "T[4]", "replica_groups={}, to_apply=f", name, "or" if name == "bool" else "add")
        yield on_four("all-gather", "T[16]", "replica_groups={}, dimensions={0}", name)
        yield on_four("collective-permute", "T[4]", "source_target_pairs={{0,1},{1,3},{2,2}}", name)
    for groups, count in [
        ("{{0,1,2,3}}", 4),
        ("{{3,1},{0,2}}", 2),
        ("[2,2]<=[2,2]T(1,0)", 2),
        ("{{0},{1},{2},{3}}", 1),
    ]:
        groups = f"replica_groups={groups}"
        for how in ("add", "multiply", "maximum", "minimum"):
            yield on_four("all-reduce", "T[4]", f"{groups}, to_apply=f", how=how)
        yield on_four("all-reduce", "T[0]", f"{groups}, to_apply=f", size=0)
        yield on_four("all-reduce", "(T[4], T[4])", f"{groups}, to_apply=f", operands="own, x0")
        yield on_four("all-gather", f"T[{4 * count}]", f"{groups}, dimensions={{0}}")
        yield on_four("reduce-scatter", f"T[{4 // count}]", f"{groups}, dimensions={{0}}, to_apply=f")
        yield on_four("all-to-all", "T[4]", f"{groups}, dimensions={{0}}")
        if count > 1:
            yield on_four("all-to-all", f"({', '.join(['T[4]'] * count)})", groups, operands=", ".join(["own"] * count))
    for more in ("", ", channel_id=1", ", channel_id=1, use_global_device_ids=true"):
        groups = "replica_groups={{3,0},{1,2}}" if "global" in more else "replica_groups={{1,0}}"
        size = 16 if more == ", channel_id=1" else 8
        yield on_four("all-reduce", "T[4]", f"{groups}, to_apply=f{more}", partitions=2)
        yield on_four("all-gather", f"T[{size}]", f"{groups}, dimensions={{0}}{more}", partitions=2)
    for more in ("", ", channel_id=1"):
        yield on_four("collective-permute", "T[4]", "source_target_pairs={{0,1}}" + more, partitions=2)
        yield on_four("all-to-all", "T[4]", "replica_groups={{1,0}}, dimensions={0}" + more, partitions=2)


# Running them.


def literal(array):
    if array.ndim:
        return braced(literal(np.asarray(part)) for part in array)
    items = packed(array)[2]
    return f"({items[0]}, {items[1]})" if array.dtype.kind == "c" else str(items[0]).lower()


def evaluated(cases, python):
    """By TensorFlow's XLA, which takes no inputs: they are written in as constants."""
    with tempfile.TemporaryDirectory() as folder:
        for number, found in enumerate(cases):
            head, entry, body = found["program"].partition("ENTRY")
            for k, given in enumerate(found["inputs"]):
                body = body.replace(f"parameter({k})", f"constant({literal(unpacked(given))})")
            Path(folder, str(number)).write_text(head + entry + body)
        command = [
            python,
            Path(__file__).parents[1] / "hlo" / "ref",
            "run",
            "--timeout=20",
            *map(str, range(len(cases))),
        ]
        lines = subprocess.check_output(command, cwd=folder, text=True).splitlines()
    return [tensors(json.loads(line).get("answer")) for line in lines]


def tensors(answer):
    if answer is None:
        return None
    names, found = {element: name for name, element in ELEMENTS.items()}, []
    for shape, items in zip(answer["shape"].strip("()").split(", "), answer["result"]):
        element, _, sizes = shape.partition("[")
        items = np.array(items, float).ravel() if element[0] in "fbc" else items
        found.append(packed(unpacked([names[element], json.loads(f"[{sizes}"), items])))
    return found


def compiled(found):
    """By jaxlib. The results of several devices follow each other."""
    backend, options = get_backend(), xla_client.CompileOptions()
    devices = backend.devices()[: 4 if "replicas" in found else 1]
    options.num_replicas = found.get("replicas", 1)
    options.num_partitions = len(devices) // options.num_replicas
    options.device_assignment = xla_client.DeviceAssignment.create(
        np.arange(len(devices)).reshape(options.num_replicas, -1)
    )
    text = found["program"]
    if options.num_partitions > 1:  # the partitioner must run, and is told to leave each instruction as it is
        options.executable_build_options.use_spmd_partitioning = True
        head, entry, body = text.partition("ENTRY")
        text = head + entry + re.sub(r"(?m) = .*$", r"\g<0>, sharding={manual}", body)
    everywhere = jax.sharding.NamedSharding(jax.sharding.Mesh(devices, "d"), jax.sharding.PartitionSpec())
    try:
        code = _jax.mlir.hlo_to_stablehlo(_hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto())
        loaded = backend.compile_and_load(code, xla_client.DeviceList(tuple(devices)), options)
        results = loaded.execute_sharded([jax.device_put(unpacked(given), everywhere) for given in found["inputs"]])
        return [packed(part) for parts in zip(*results.disassemble_into_single_device_arrays()) for part in parts]
    except jax.errors.JaxRuntimeError:
        return None


def main():
    kinds = elementwise, conversions, on_every_dtype, movements, indexing, windows, products, plumbing, collectives
    with np.errstate(all="ignore"):
        cases = sorted((found for kind in kinds for found in kind()), key=lambda found: found["op"])
    for found, first, second in zip(cases, evaluated(cases, sys.argv[1]), in_a_child(compiled, cases)):
        given = [second] if "replicas" in found else [first, second]
        found["answers"] = [*{json.dumps(answer): answer for answer in given}.values()]
    recorded_values.write("xla", cases)
    print(len(cases), "cases")


if __name__ == "__main__":
    main()
