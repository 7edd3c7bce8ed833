"""Small random programs on which a learner's analyses are tried. `size` is about the number of ops that matter."""

from random import Random
from typing import Any

from tfcompkit.ir.builder import Builder
from tfcompkit.ir.hlo.builder import HloBuilder
from tfcompkit.ir.program import Program

NAMES = "abcdefghijklmnop"


def _some(chance: Random, items: list[Any], share: float) -> list[Any]:
    return [item for item in items if chance.random() < share]


def graph(chance: Random, size: int, form: str = "graph") -> Program:
    """Arithmetic and accesses to a variable, with control edges, fetches and MustExecute here and there."""
    g, nodes = Builder(), list[Any]()
    values: list[Any] = [g.arg("x")]
    v = g.arg("v", "resource")
    for name in NAMES[:size]:
        options: dict[str, Any] = {"name": name, "after": _some(chance, nodes[-3:], 0.2 * (form == "graph"))}
        kind = chance.choice(["Neg", "Neg", "AddV2", "ReadVariableOp", "AssignVariableOp"])
        operands = {"ReadVariableOp": [v], "AssignVariableOp": [v, chance.choice(values)]}
        nodes.append(g.op(kind, *operands.get(kind, chance.choices(values[-3:], k=1 + (kind == "AddV2"))), **options))
        values += nodes[-1:] * (kind != "AssignVariableOp")
    program = g.build(*_some(chance, nodes if form == "graph" else values[1:], 0.25), form=form)
    for node in _some(chance, nodes, 0.12):
        program = program.with_facts(node, must_execute=True)
    return program


def flat(chance: Random, size: int) -> Program:
    return graph(chance, size, "flat")


def accesses(chance: Random, size: int, form: str = "flat") -> Program:
    """Reads and writes of two variables. As a graph it has some control edges, and fetches everything."""
    g, nodes = Builder(), list[Any]()
    x, handles = g.arg("x"), [g.variable(name) for name in "vw"[: 1 + (size > 2)]]
    for name in NAMES[: size + 1]:
        handle, after = chance.choice(handles), _some(chance, nodes[-3:], 0.4 * (form == "graph"))
        kind, operands = ("AssignVariableOp", [handle, x]) if chance.random() < 0.5 else ("ReadVariableOp", [handle])
        nodes.append(g.op(kind, *operands, name=name, after=after))
    return g.build(*nodes * (form == "graph"), form=form)


def racy(chance: Random, size: int) -> Program:
    return accesses(chance, size, "graph")


def _shape_work(chance: Random, g: Builder, size: int, prefix: str, callees: list[Builder]) -> Any:
    values: list[Any] = [g.arg(prefix + name, "int32") for name in "xy"]
    for name in NAMES[:size]:
        kind = chance.choice(["Neg", "AddV2", "Shape", "Reshape", "Reshape", *["call"] * 3 * bool(callees)])
        operands = chance.choices(values[-4:], k=1 if kind in ("Neg", "Shape") else 2)
        call = kind == "call" and g.call(chance.choice(callees), *operands, name=prefix + name)
        values.append(call or g.op(kind, *operands, name=prefix + name))
    return values[-1]


def shapes(chance: Random, size: int) -> Program:
    g = Builder()
    return g.build(_shape_work(chance, g, size, "", []))


def calls(chance: Random, size: int) -> Program:
    g, callees = Builder(), list[Builder]()
    for name in "fg"[: 1 + (size > 3)]:
        inner = g.function(name)
        callees.append(inner.returns(_shape_work(chance, inner, 1 + size // 4, f"{name}_", callees)))
    return g.build(_shape_work(chance, g, 1 + size // 2, "", callees))


def noisy(chance: Random, size: int) -> Program:
    g = Builder()
    values: list[Any] = [g.arg("x", "int32")]
    for name in NAMES[:size]:
        first = chance.choice(values[-3:])
        kind = chance.choice(["Neg", "AddV2", "Shape", "RandomUniform" if "i32" in first.type else "Shape"])
        alike = [value for value in values[-3:] if value.type == first.type]
        others = [chance.choice(alike)] if kind == "AddV2" else []
        values.append(g.op(kind, first, *others, name=name)[0])
    return g.build(values[-1])


def placed(chance: Random, size: int) -> Program:
    """Every value starts at a constant that was given a device."""
    g, places = Builder(), ["/device:TPU:0", "/device:TPU:0", "/device:TPU:1", "/device:CPU:0"]
    values: list[Any] = [g.Const(value=1.0, device=chance.choice(places), name=name)[0] for name in "xy"]
    for name in NAMES[:size]:
        kind, own = (
            chance.choice(["Identity", "Identity", "Merge", "Merge", "Neg"]),
            _some(chance, [{"device": chance.choice(places)}], 0.15),
        )
        operands = chance.sample(values[-4:], 1 + (kind == "Merge"))
        values.append(g.op(kind, *operands, name=name, **(own[0] if own else {}))[0])
    return g.build(values[-1])


def branches(chance: Random, size: int) -> tuple[Program, bool]:
    """Switches on one flag, whose sides are taken by `Identity` ops named for the side, and that flag's value."""
    g = Builder()
    flag, values = g.arg("flag", "bool"), list[Any]([g.arg("x")])
    for name in NAMES[:size]:
        kind = chance.choice(["Switch", "Neg", "AddV2", "Merge"][: 4 if len(values) > 1 else 1])
        if kind == "Switch":
            switch = g.Switch(chance.choice(values), flag, name=name)
            values += [g.Identity(switch[side], name=f"{name}_{bool(side)}".lower())[0] for side in (0, 1)]
        else:
            values.append(g.op(kind, *chance.sample(values[-4:], 1 if kind == "Neg" else 2), name=name)[0])
    return g.build(values[-1]), chance.random() < 0.5


def transfers(chance: Random, size: int) -> Program:
    b = HloBuilder("transfers")
    tokens, data = [b.after_all(name="fresh")], [b.parameter("f32[]", name="x")]
    for channel, name in enumerate(NAMES[: 2 + size // 2], 1):
        token = (
            b.after_all(*chance.sample(tokens, 2), name=f"{name}_both")
            if len(tokens) > 2 and chance.random() < 0.3
            else chance.choice(tokens)
        )
        if chance.random() < 0.6:
            tokens.append(b.send_with_token(chance.choice(data), token, channel=channel, name=name))
        else:
            value, token = b.recv_with_token("f32[]", token, channel=channel, name=name)
            data, tokens = [*data, value], [*tokens, token]
    return b.build(data[-1])


def tuples(chance: Random, size: int) -> Program:
    b = HloBuilder("tuples")
    values: list[Any] = [b.parameter("f32[]", name=name) for name in "xy"]
    for name in NAMES[: size + 1]:
        arrays, pairs = ([v for v in values if v.shape.startswith("(") == wanted] for wanted in (False, True))
        kind = chance.choice(["negate", "tuple", *["get-tuple-element"] * 3 * bool(pairs)])
        if kind == "get-tuple-element":
            values.append(b.op(kind, chance.choice(pairs[-2:]), index=chance.randrange(2), name=name))
        else:
            values.append(b.op(kind, *(chance.sample(values[-4:], 2) if kind == "tuple" else arrays[-1:]), name=name))
    return b.build(values[-1])
