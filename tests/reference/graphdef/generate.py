#!/usr/bin/env python3
"""Seeded GraphDefs; standard library only.

generate.py random SEED OUTDIR COUNT    consts_*, flow_* (runnable) and bridge_* text files
generate.py large KIND SIZE OUTFILE     OUTFILE ends in .pb or .pbtxt, optionally .gz. KIND:
    model      SIZE nodes of attention-like layers in one graph
    functions  the same layers, one function each, SIZE nodes in all
    diamond    SIZE functions, each calling the next twice
    chain      SIZE nodes: one long Identity chain, every link used as a shape
    loop       a runnable v1 loop of SIZE iterations with a v1 conditional inside
"""

import gzip
import random
import sys
from collections import namedtuple
from pathlib import Path


class Type(str):
    """A DataType, as opposed to a string."""


class Func(str):
    """A function name as an attribute value."""


FLOAT, INT, BOOL, RESOURCE = map(Type, ["DT_FLOAT", "DT_INT32", "DT_BOOL", "DT_RESOURCE"])
TYPE_NUMBERS = {FLOAT: 1, INT: 3, BOOL: 10, RESOURCE: 20}
SCALAR = {"shape": []}
CPU = "/job:localhost/replica:0/task:0/device:CPU:0"
Tensor = namedtuple("Tensor", "node port index flat")  # port is None for a function's argument
PORTS = {
    "AddV2": "z",
    "Sub": "z",
    "Mul": "z",
    "Maximum": "z",
    "Minimum": "z",
    "FloorMod": "z",
    "Less": "z",
    "Equal": "z",
    "LogicalAnd": "z",
    "LogicalNot": "y",
    "Neg": "y",
    "Cast": "y",
    "Transpose": "y",
    "Tanh": "y",
    "ZerosLike": "y",
    "ReadVariableOp": "value",
    "DynamicStitch": "merged",
    "ConcatOffset": "offset",
    "TopKV2": "values indices",
    "Switch": "output_false output_true",
    "Merge": "output value_index",
    "Softmax": "softmax",
    "AddN": "sum",
}

# ---- Messages: lists of (field name, field number, value), written as text or binary ----------


def attr_value(value):
    if isinstance(value, dict):
        ((kind, inner),) = value.items()
        return [(kind, {"shape": 7, "tensor": 8, "placeholder": 9, "func": 10}[kind], inner)]
    if isinstance(value, list):
        return [
            (
                "list",
                1,
                [("func", 9, [("name", 1, str(x))]) if isinstance(x, Func) else attr_value(x)[0] for x in value],
            )
        ]
    if isinstance(value, Func):
        return [("func", 10, [("name", 1, str(value))])]
    return [(*{Type: ("type", 6), bool: ("b", 5), int: ("i", 3), str: ("s", 2)}[type(value)], value)]


def attr_map(attrs, number=5):
    return [("attr", number, [("key", 1, key), ("value", 2, attr_value(value))]) for key, value in attrs.items()]


def text(message, indent=""):
    parts = []
    for name, _, value in message:
        if name in ("library", "function"):
            parts.append(f"{name} {{\n{indent}  {text(value, indent + '  ')}\n{indent}}}")
        elif isinstance(value, list):
            parts.append(f"{name} {{ {text(value, indent)} }}")
        else:
            parts.append(
                f'{name}: "{value}"'
                if type(value) is str
                else f"{name}: {str(value).lower() if type(value) is bool else value}"
            )
    by_line = any(name in ("node", "function", "signature") for name, _, _ in message)
    return (f"\n{indent}" if by_line else " ").join(parts)


def varint(n):
    n, out = n & (1 << 64) - 1, bytearray()
    while n > 127:
        out.append(n & 127 | 128)
        n >>= 7
    return bytes(out) + bytes([n])


def binary(message):
    parts = []
    for _, number, value in message:
        if isinstance(value, (int, Type)):
            parts += [varint(number << 3), varint(TYPE_NUMBERS.get(value, value))]
        else:
            data = binary(value) if isinstance(value, list) else value.encode()
            parts += [varint(number << 3 | 2), varint(len(data)), data]
    return b"".join(parts)


class Graph:
    """A main graph, or the body of a function when `types` gives its arguments."""

    def __init__(self, library=None, types=None, rng=None):
        self.library = [] if library is None else library
        self.types, self.rng, self.nodes = types, rng, []
        self.args = [Tensor(f"a{i}", None, 0, 0) for i in range(len(types or ()))]

    def refer(self, t):
        if isinstance(t, str):
            return t
        if self.types is None:
            return f"{t.node}:{t.flat}" if t.flat else t.node
        return f"{t.node}:{t.port}:{t.index}" if t.port else t.node

    def many(self, op, inputs, count, after=(), name=None, device=None, port=None, **attrs):
        """Add a node and return its outputs."""
        name = name or f"{self.rng.choice('abcxyzABZ') if self.rng else 'n'}{len(self.nodes)}_{op.strip('_')}"
        inputs = [self.refer(t) for t in inputs] + sorted({"^" + t.node for t in after})
        self.nodes.append(
            [
                ("name", 1, name),
                ("op", 2, op),
                *(("input", 3, i) for i in inputs),
                *([("device", 4, device)] if device else []),
                *attr_map(attrs),
            ]
        )
        ports = (port or PORTS.get(op, "output")).split()
        return [Tensor(name, ports[i], 0, i) if len(ports) > 1 else Tensor(name, ports[0], i, i) for i in range(count)]

    def op(self, op, *inputs, **options):
        return self.many(op, inputs, 1, **options)[0]

    def const(self, value, **options):
        shape = [("dim", 2, [("size", 1, len(value))])] if isinstance(value, list) else []
        values = [("int_val", 7, v) for v in (value if shape else [value])]
        return self.op(
            "Const", dtype=INT, value={"tensor": [("dtype", 1, INT), ("tensor_shape", 2, shape), *values]}, **options
        )

    def arg(self, index, dtype=INT, **options):
        return self.op("_Arg", T=dtype, index=index, **{"name": f"arg{index}", **options})

    def finish(self, results, types=None, name=None, signature=(), **attrs):
        """Put this body into the library."""
        name = name or f"f{len(self.library)}"

        def declare(field, number, prefix, types):
            return [
                (
                    field,
                    number,
                    [("name", 1, f"{prefix}{i}"), ("type", 3, t) if isinstance(t, Type) else ("type_attr", 4, t)],
                )
                for i, t in enumerate(types)
            ]

        self.library.append(
            [
                (
                    "signature",
                    1,
                    [
                        ("name", 1, name),
                        *declare("input_arg", 2, "a", self.types),
                        *declare("output_arg", 3, "r", types or [INT] * len(results)),
                        *signature,
                    ],
                ),
                *(("node_def", 3, node) for node in self.nodes),
                *(("ret", 4, [("key", 1, f"r{i}"), ("value", 2, self.refer(t))]) for i, t in enumerate(results)),
                *attr_map(attrs),
            ]
        )
        return Func(name)

    def write(self, path):
        library = [("library", 2, [("function", 1, f) for f in self.library])] if self.library else []
        message = [*(("node", 1, node) for node in self.nodes), *library, ("versions", 4, [("producer", 1, 1882)])]
        data = (text(message) + "\n").encode() if ".pbtxt" in Path(path).name else binary(message)
        Path(path).write_bytes(gzip.compress(data, mtime=0) if str(path).endswith(".gz") else data)


# ---- consts_*: well typed (int32 throughout), not meant to be run ------------------------------
PLAIN = [
    ("AddV2", 2),
    ("Mul", 2),
    ("Neg", 1),
    ("Identity", 1),
    ("Identity", 1),
    ("Snapshot", 1),
    ("StopGradient", 1),
    ("Shape", 1),
    ("Size", 1),
    ("Rank", 1),
    ("ZerosLike", 1),
]
DEMANDING = [
    ("Reshape", 2),
    ("Tile", 2),
    ("Sum", 2),
    ("Fill", 2),
    ("Transpose", 2),
    ("BroadcastTo", 2),
    ("ExpandDims", 2),
    ("Pad", 2),
]


def consts_statement(g, rng, values, k, functions, conditions):
    def pick(n):
        return [rng.choice(values[-4:] if rng.random() < 0.4 else values) for _ in range(n)]

    def passed():
        return rng.sample(values[:k], k) if rng.random() < 0.5 else pick(k)

    extra = {"after": pick(1)} if rng.random() < 0.1 else {}
    if rng.random() < 0.07:
        extra["_XlaCompileTimeConstantInputs"] = rng.sample(
            ["x", "y", "input", "tensor", "values", "args"], rng.randrange(4)
        )
    ints, roll = [INT] * k, rng.random()
    if functions and roll < 0.36:
        kind, prefix = rng.randrange(9), rng.choice(["", "Stateless"])
        f, other = rng.choice(functions), rng.choice(functions)
        if kind < 3:
            return g.many(
                rng.choice(["PartitionedCall", "StatefulPartitionedCall"]),
                passed(),
                k,
                Tin=ints,
                Tout=ints,
                f=f,
                **extra,
            )
        if kind < 5:
            return g.many(
                prefix + "If",
                pick(1) + passed(),
                k,
                Tcond=INT,
                Tin=ints,
                Tout=ints,
                then_branch=f,
                else_branch=other,
                **extra,
            )
        if kind < 6:
            branches = rng.choices(functions, k=rng.randint(1, 3))
            return g.many(prefix + "Case", pick(1) + passed(), k, Tin=ints, Tout=ints, branches=branches, **extra)
        if kind < 8:
            return g.many(
                prefix + "While",
                rng.choice([values[:k], passed()]),
                k,
                T=ints,
                cond=rng.choice(conditions),
                body=f,
                **extra,
            )
        return g.many(str(f), passed(), k, port=" ".join(f"r{i}" for i in range(k)))
    if roll < 0.7:
        op, arity = rng.choice(PLAIN)
        return [g.op(op, *pick(arity), T=INT, **extra)]
    if roll < 0.8:
        op, arity = rng.choice(DEMANDING)
        return [g.op(op, *pick(arity), T=INT, **extra)]
    kind = rng.randrange(14)
    if kind < 3:
        outputs = g.many("IdentityN", rng.choice([values[:k], pick(k)]), k, T=ints, **extra)
        if kind == 0 and g.types:  # a whole output list named at once
            return [g.op("ConcatV2", f"{outputs[0].node}:output", *pick(1), N=k, T=INT)]
        return outputs
    if kind == 3:  # a v1 loop
        enter = g.op("Enter", *pick(1), T=INT, frame_name=f"frame{len(g.nodes)}")
        back = Tensor(f"next{len(g.nodes)}", "output", 0, 0)
        merge = g.op("Merge", enter, back, N=2, T=INT)
        condition = g.op("LoopCond", g.op("Cast", merge, SrcT=INT, DstT=BOOL))
        done, again = g.many("Switch", [merge, condition], 2, T=INT)
        g.op("NextIteration", g.op(rng.choice(["AddV2", "Reshape"]), again, again, T=INT), T=INT, name=back.node)
        return [g.op("Exit", done, T=INT)]
    op, arity, count, attrs = [
        ("ConcatV2", 4, 1, {"N": 3}),
        ("Split", 2, 2, {"num_split": 2}),
        ("TopKV2", 2, 2, {}),
        ("ShapeN", 2, 2, {"N": 2}),
        ("DynamicStitch", 4, 1, {"N": 2}),
        ("Slice", 3, 1, {"Index": INT}),
        ("StridedSlice", 4, 1, {"Index": INT}),
        ("Unpack", 1, 2, {"num": 2}),
        ("OneHot", 4, 1, {"TI": INT}),
        ("RandomUniformInt", 3, 1, {"Tout": INT}),
    ][kind - 4]
    return g.many(op, pick(arity), count, T=INT, **attrs, **extra)


def consts_program(rng):
    k, functions, conditions, main = rng.randint(2, 4), [], [], Graph(rng=rng)

    def fill(g, values, size):
        values = [*values, g.const([1], after=values[: rng.randrange(2)])]
        for _ in range(size):
            values += consts_statement(g, rng, values, k, functions, conditions)
        return values

    for n in range(rng.randint(1, 5)):
        if n < 2:
            g = Graph(main.library, [INT] * k, rng)
            conditions.append(
                g.finish([g.op("Cast", fill(g, g.args, rng.randrange(3))[-1], SrcT=INT, DstT=BOOL)], [BOOL])
            )
        g = Graph(main.library, [INT] * k, rng)
        values = fill(g, g.args, rng.randint(1, 5))
        if rng.random() < 0.6:
            g.op("Reshape", rng.choice(values), rng.choice(g.args), T=INT)
        results = [
            rng.choice([a, g.op("Identity", a, T=INT), rng.choice(values), values[i - k]]) for i, a in enumerate(g.args)
        ]
        rng.shuffle(g.nodes)
        functions.append(g.finish(results))
    inputs = [main.arg(i) for i in range(rng.randint(k, 7))] + [main.op("Placeholder", dtype=INT)]
    main.op("_Retval", fill(main, inputs, rng.randint(4, 14))[-1], T=INT, index=0)
    rng.shuffle(main.nodes)
    return main


# ---- flow_*: runnable, int32 scalars -----------------------------------------------------------
class Block:
    """The place where statements go: a graph, a branch of a v1 conditional, or the inside of a v1 loop."""

    def __init__(self, g, rng, kinds, values, handle=None, token=None, outer=None, bring=None):
        self.g, self.rng, self.kinds, self.values, self.outer, self.bring = g, rng, kinds, list(values), outer, bring
        self.handle, self.token = handle, token  # the variable, and the last value read from it (orders its updates)
        self.pivot, self.brought, self.invariant, self.tests = None, {}, set(), []

    def local(self, t, dtype=INT):
        """A value of the enclosing block, passed in through a Switch or an Enter."""
        if t not in self.brought:
            self.brought[t] = self.bring(t, dtype)
        return self.brought[t]

    def many(self, op, inputs, count, after=(), **attrs):
        free = self.pivot and all(t in self.invariant for t in inputs)
        return self.g.many(op, inputs, count, after=[*after, self.pivot] if free else after, **attrs)

    def op(self, op, *inputs, **attrs):
        return self.many(op, inputs, 1, **attrs)[0]

    def const(self, value):
        return self.g.const(value, after=[self.pivot] if self.pivot else [])

    def pick(self):
        if self.outer and (not self.values or self.rng.random() < 0.35):
            return self.local(self.outer.pick())
        return self.rng.choice(self.values[-3:] if self.rng.random() < 0.6 else self.values)

    def variable(self):
        return self.local(self.outer.variable(), RESOURCE) if self.outer else self.handle

    def mod(self, t, n):
        return self.op("FloorMod", t, self.const(n), T=INT)

    def test(self):
        if not self.tests or self.rng.random() < 0.75:
            t = self.op(self.rng.choice(["Less", "Equal"]), self.mod(self.pick(), 3), self.const(1), T=INT)
            self.tests.append(self.op("LogicalNot", t) if self.rng.random() < 0.3 else t)
        return self.rng.choice(self.tests[-2:])

    def results(self, n):
        """The token, if there is a variable, and n more values; kept small so that nothing overflows."""
        return [self.token] * bool(self.token) + [
            self.mod(self.rng.choice(self.values[-2:] or [self.pick()]), 101) for _ in range(n)
        ]

    def take(self, outputs):
        if self.token:
            self.token = outputs[0]
        self.values += outputs

    def fill(self, depth, size=None):
        for _ in range(size or self.rng.randint(1, 2)):
            if depth and self.rng.random() < 0.6:
                getattr(self, self.rng.choice(self.kinds))(depth - 1)
            elif self.token and self.rng.random() < 0.6:
                op = self.rng.choice(["AssignAddVariableOp", "AssignSubVariableOp", "AssignVariableOp"])
                write = self.op(
                    op,
                    self.variable(),
                    self.mod(self.pick(), 7),
                    dtype=INT,
                    after=[self.op("Identity", self.token, T=INT)],
                )
                self.take([self.op("ReadVariableOp", self.variable(), dtype=INT, after=[write])])
            else:
                op = self.rng.choice(["AddV2", "AddV2", "Sub", "Mul", "Maximum", "Minimum"])
                other = self.const(self.rng.randint(-3, 5)) if op == "Mul" or self.rng.random() < 0.3 else self.pick()
                self.values.append(self.op(op, self.pick(), other, T=INT))
        return self

    def v1_cond(self, depth):
        test, n, sides = self.test(), self.rng.randint(1, 2), []
        pivots = self.many("Switch", [test, test], 2, T=BOOL)
        for side in (0, 1):
            inner = Block(
                self.g,
                self.rng,
                self.kinds,
                [],
                outer=self,
                bring=lambda t, dtype, side=side: self.many("Switch", [t, test], 2, T=dtype)[side],
            )
            inner.pivot, inner.token = (
                self.g.op("Identity", pivots[side], T=BOOL),
                self.token and inner.local(self.token),
            )
            sides.append(inner.fill(depth).results(n))
        self.take([self.g.op("Merge", *pair, N=2, T=INT) for pair in zip(*sides)])

    def v1_while(self, depth, limit=None):
        g, n = self.g, self.rng.randint(1, 2)
        frame = {"frame_name": f"frame{len(g.library)}_{len(g.nodes)}", "parallel_iterations": self.rng.choice([1, 10])}

        def bring(t, dtype):
            t = self.op("Enter", t, T=dtype, is_constant=True, **frame)
            inner.invariant.add(t)
            return t

        inner = Block(g, self.rng, self.kinds, [], outer=self, bring=bring)
        starts = [self.const(0)] + [self.token] * bool(self.token) + [self.pick() for _ in range(n)]
        backs = [Tensor(f"next{len(g.nodes)}_{i}", "output", 0, 0) for i in range(len(starts))]
        merges = [
            g.op("Merge", self.op("Enter", t, T=INT, **frame), back, N=2, T=INT) for t, back in zip(starts, backs)
        ]
        go = g.op("LoopCond", g.op("Less", merges[0], inner.local(limit or self.mod(self.pick(), 4)), T=INT))
        switches = [g.many("Switch", [merge, go], 2, T=INT) for merge in merges]
        inner.values = [g.op("Identity", switch[1], T=INT) for switch in switches]
        inner.pivot, inner.token = inner.values[0], self.token and inner.values[1]
        step = inner.op("AddV2", inner.pivot, inner.const(1), T=INT)
        if limit:
            inner.v1_cond(0)
        for t, back in zip([step, *inner.fill(depth).results(n)], backs):
            g.op("NextIteration", t, T=INT, name=back.node)
        self.take([g.op("Exit", switch[0], T=INT) for switch in switches][1:])

    def operands(self, before=()):
        """Inputs and types of a functional op: `before`, the token, two values, the variable."""
        inputs = [*before] + [self.token] * bool(self.token) + [self.pick(), self.pick()]
        return (
            ([*inputs, self.variable()], [INT] * len(inputs) + [RESOURCE])
            if self.token
            else (inputs, [INT] * len(inputs))
        )

    def body(self, types, skip=0):
        g = Graph(self.g.library, types, self.rng)
        values = [a for a, t in zip(g.args, types) if t == INT]
        kinds = [kind for kind in self.kinds if not kind.startswith("v1")]
        return Block(g, self.rng, kinds, values, *((g.args[-1], g.args[skip]) if self.token else ()))

    def function(self, types, depth):
        b = self.body(types).fill(depth)
        return b.g.finish(b.results(1), signature=[("is_stateful", 17, bool(self.token))])

    def invoke(self, op, selector, depth, attrs):
        inputs, types = self.operands()
        outputs = [INT] * (1 + bool(self.token))
        self.take(
            self.many(
                op,
                selector + inputs,
                len(outputs),
                Tin=types,
                Tout=outputs,
                **attrs(lambda: self.function(types, depth)),
            )
        )

    def call(self, depth):
        self.invoke("StatefulPartitionedCall" if self.token else "PartitionedCall", [], depth, lambda new: {"f": new()})

    def if_(self, depth):
        selector, dtype = (self.test(), BOOL) if self.rng.random() < 0.7 else (self.mod(self.pick(), 3), INT)
        self.invoke(
            "If" if self.token else "StatelessIf",
            [selector],
            depth,
            lambda new: {"Tcond": dtype, "then_branch": new(), "else_branch": new()},
        )

    def case(self, depth):
        self.invoke("Case", [self.pick()], 0, lambda new: {"branches": [new() for _ in range(self.rng.randint(2, 3))]})

    def while_(self, depth):
        inputs, types = self.operands([self.const(0), self.mod(self.pick(), 4)])
        g = Graph(self.g.library, types, self.rng)
        cond = g.finish([g.op("Less", *g.args[:2], T=INT)], [BOOL])
        b = self.body(types, skip=2).fill(depth)
        results = [b.op("AddV2", b.g.args[0], b.const(1), T=INT), b.g.args[1], *b.results(2)] + [b.handle] * bool(
            b.token
        )
        outputs = self.many("While", inputs, len(types), T=types, cond=cond, body=b.g.finish(results, types))
        self.take(outputs[2 : len(types) - bool(self.token)])

    def send(self, t):
        key = {
            "tensor_name": f"edge{len(self.g.nodes)}",
            "send_device": CPU,
            "recv_device": CPU,
            "send_device_incarnation": 1,
        }
        sent = self.op("_Send", t, T=INT, **key)
        return self.op("Identity", self.op("_Recv", tensor_type=INT, **key), T=INT, after=[sent])

    def loose_ends(self):
        """Switches and Merges that no tf.cond would make; the results may be dead."""
        rng, p, q = self.rng, self.test(), self.test()
        no, yes = (self.op("Neg", t, T=INT) for t in self.many("Switch", [self.pick(), p], 2, T=INT))
        yes_no, yes_yes = self.many("Switch", [yes, q], 2, T=INT)
        choices = [
            lambda: yes,
            lambda: self.op("AddV2", no, yes, T=INT),
            lambda: self.g.const(7, after=[no]),
            lambda: self.op("Merge", no, yes_yes, N=2, T=INT),
            lambda: self.send(yes),
            lambda: self.many("Merge", [yes_yes, no, yes_no], 2, N=3, T=INT)[rng.randrange(2)],
            lambda: self.many("Merge", [no, yes], 2, N=2, T=INT)[1],
            lambda: self.op("Merge", no, yes, N=2, T=INT, after=[no]),
            lambda: self.g.const(8, after=[yes_no]),
            lambda: self.op("Merge", self.send(no), yes, N=2, T=INT),
        ]
        return [make() for make in rng.sample(choices, 3)]


def flow_program(rng):
    g, v1, v2 = Graph(rng=rng), ["v1_cond", "v1_while"], ["if_", "while_", "case", "call"]
    inputs = [g.op("Placeholder", dtype=INT, shape=SCALAR, name=f"in{i}") for i in range(rng.randint(2, 3))]
    b = Block(g, rng, rng.choice([v1, v1, v1, ["v1_cond"], v2, v1 * 2 + v2]), inputs)
    if rng.random() < 0.3:
        b.handle = g.op("VarHandleOp", dtype=INT, shape=SCALAR, shared_name="v", port="resource")
        b.token = g.op(
            "ReadVariableOp", b.handle, dtype=INT, after=[g.op("AssignVariableOp", b.handle, inputs[0], dtype=INT)]
        )
    getattr(b, rng.choice(b.kinds))(rng.randint(0, 2))
    b.fill(1, rng.randint(1, 2))
    results = b.values[-2:] + [b.token] * bool(b.token)
    if rng.random() < 0.1:
        results.append(b.send(b.pick()))
    if rng.random() < 0.3:
        results += b.loose_ends()
    for i, t in enumerate(results):
        g.op("Identity", t, T=INT, name=f"out{i}")
    if rng.random() < 0.5:
        rng.shuffle(g.nodes)
    return g


# ---- bridge_*: the marks that the MLIR bridge looks for, in reach and out of reach -------------
def bridge_program(rng):
    main, functions = Graph(rng=rng), []

    def fill(g, t):
        marks = rng.choice(
            [{}] * 5
            + [
                {"_tpu_replicate": "cluster"},
                {"_xla_compile_device_type": "TPU"},
                {"_replication_info": "cluster", "_xla_compile_device_type": "TPU"},
            ]
        )
        t = g.op("Neg", t, T=INT, device=rng.choice([None, "/device:TPU:0"]), **marks)
        if functions and rng.random() < 0.8:
            op = rng.choice(["PartitionedCall", "StatefulPartitionedCall", "StatefulPartitionedCall", "If", "direct"])
            f, mark = (
                rng.choice(functions),
                rng.choice([{}, {"_XlaMustCompile": False}] + [{"_XlaMustCompile": True}] * 4),
            )
            if op == "direct":
                return g.op(str(f), t, port="r0")
            if op == "If":
                return g.op(
                    op, t, t, Tcond=INT, Tin=[INT], Tout=[INT], then_branch=f, else_branch=rng.choice(functions)
                )
            return g.op(op, t, Tin=[INT], Tout=[INT], f=f, **mark)
        return t

    for _ in range(rng.randint(1, 3)):
        g = Graph(main.library, [INT], rng)
        functions.append(g.finish([fill(g, g.args[0])]))
    main.arg(
        1,
        rng.choice([RESOURCE] * 4 + [INT]),
        device=f"/job:{rng.choice(['ps', 'ps', 'ps', 'worker'])}/replica:0/task:0/device:CPU:0",
    )
    b = Block(main, rng, [], [fill(main, main.arg(0))])
    if rng.random() < 0.3:
        b.v1_cond(0)
    main.op("_Retval", b.values[-1], T=INT, index=0)
    return main


# ---- Large inputs ------------------------------------------------------------------------------
def layer(g, x, weights, heads):
    """30 nodes shaped like an attention block."""
    shape, one = g.op("Shape", x, T=FLOAT), g.const([1])
    batch, length = (
        g.op("StridedSlice", shape, g.const([i]), g.const([i + 1]), one, T=INT, Index=INT, shrink_axis_mask=1)
        for i in (0, 1)
    )
    split, order = g.op("Pack", batch, length, heads, g.const(-1), N=4, T=INT), g.const([0, 2, 1, 3])
    q, k, v = (
        g.op("Transpose", g.op("Reshape", g.op("BatchMatMulV2", x, weights, T=FLOAT), split, T=FLOAT), order, T=FLOAT)
        for _ in "qkv"
    )
    scores = g.op("Softmax", g.op("BatchMatMulV2", q, k, T=FLOAT, adj_y=True), T=FLOAT)
    y = g.op("Reshape", g.op("Transpose", g.op("BatchMatMulV2", scores, v, T=FLOAT), order, T=FLOAT), shape, T=FLOAT)
    y = g.op("AddV2", x, y, T=FLOAT)
    return g.op(
        "Identity",
        g.op("Tanh", g.op("Sub", y, g.op("Mean", y, one, T=FLOAT, keep_dims=True), T=FLOAT), T=FLOAT),
        T=FLOAT,
    )


def large(kind, size):
    g = Graph()
    if kind == "loop":
        b = Block(g, random.Random(6), [], [g.op("Placeholder", dtype=INT, shape=SCALAR, name="in0")])
        b.v1_while(0, limit=g.const(size))
        g.op("Identity", b.values[-1], T=INT, name="out0")
        return g
    types = [FLOAT, FLOAT, INT]
    x, weights, n = (g.arg(i, t) for i, t in enumerate(types))

    def call(g, f, *inputs):
        return g.op("StatefulPartitionedCall", *inputs, Tin=types, Tout=[FLOAT], f=f)

    if kind == "model":
        while len(g.nodes) < size:
            x = layer(g, x, weights, n)
    elif kind == "functions":
        for _ in range(size // 31):
            body = Graph(g.library, types)
            x = call(g, body.finish([layer(body, *body.args)], [FLOAT]), x, weights, n)
    elif kind == "diamond":
        f = None
        for _ in range(size + 1):
            body = Graph(g.library, types)
            y, w, m = body.args
            f = body.finish(
                [call(body, f, call(body, f, y, w, m), w, m) if f else body.op("Reshape", y, m, T=FLOAT)], [FLOAT]
            )
        x = call(g, f, x, weights, n)
    elif kind == "chain":
        while len(g.nodes) < size:
            n = g.op("Identity", n, T=INT)
            x = g.op("Reshape", x, n, T=FLOAT)
    else:
        sys.exit(__doc__)
    g.op("_Retval", x, T=FLOAT, index=0)
    return g


if __name__ == "__main__":
    if len(sys.argv) != 5 or sys.argv[1] not in ("random", "large"):
        sys.exit(__doc__)
    if sys.argv[1] == "large":
        large(sys.argv[2], int(sys.argv[3])).write(sys.argv[4])
    else:
        seed, folder = sys.argv[2], Path(sys.argv[3])
        folder.mkdir(parents=True, exist_ok=True)
        families = [consts_program, flow_program] * 3 + [consts_program, bridge_program]
        for n in range(int(sys.argv[4])):
            make = families[n % len(families)]
            make(random.Random(f"{seed}/{n}")).write(folder / f"{make.__name__.split('_')[0]}_{seed}_{n:03}.pbtxt")
