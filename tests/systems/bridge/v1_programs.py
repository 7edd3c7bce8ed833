"""Random graphs with TensorFlow 1's branches and loops, updates of a variable, and control edges in odd places."""

import random
from typing import NamedTuple

import tfcompkit as tk

ATTRIBUTES = {
    "Placeholder": {"dtype": "type: DT_INT32"},
    "ReadVariableOp": {"dtype": "type: DT_INT32"},
    "AssignVariableOp": {"dtype": "type: DT_INT32"},
    "AssignAddVariableOp": {"dtype": "type: DT_INT32"},
    "VarHandleOp": {"dtype": "type: DT_INT32", "shape": "shape {}", "shared_name": 's: "v"'},
    "Merge": {"N": "i: 2", "T": "type: DT_INT32"},
    "LoopCond": {},
    "NoOp": {},
}
RESOURCE = {"T": "type: DT_RESOURCE"}


class Scope(NamedTuple):
    """What the nodes of one branch or loop body can use."""

    values: list
    handle: str
    nodes: list  # to wait for
    flags: list


class Generator:
    def __init__(self, seed):
        self.chance, self.lines = random.Random(seed), []

    def node(self, op, *inputs, after=(), name=None, **attributes):
        name = name or f"{op.lower()}_{len(self.lines)}"
        edges = "".join(f'input: "{edge}" ' for edge in [*inputs, *(f"^{other}" for other in after)])
        attributes = ATTRIBUTES.get(op, {"T": "type: DT_INT32"}) | attributes
        text = "".join(f'attr {{ key: "{key}" value {{ {value} }} }} ' for key, value in attributes.items())
        self.lines.append(f'node {{ name: "{name}" op: "{op}" {edges}{text}}}')
        return name

    def waits(self, scope, odds):
        return [self.chance.choice(scope.nodes)] if scope.nodes and self.chance.random() < odds else []

    def block(self, scope, depth):
        for _ in range(self.chance.randint(1, 3 if depth else 4)):
            kind = self.chance.choice(["add", "read", "write", "write", *["branch", "branch", "loop"] * (depth < 2)])
            first, second = self.chance.choices(scope.values, k=2)
            if kind == "add":
                made = [self.node("AddV2", first, second, after=self.waits(scope, 0.5))]
            elif kind == "read":
                made = [self.node("ReadVariableOp", scope.handle, after=self.waits(scope, 0.9))]
            elif kind == "write":
                op = self.chance.choice(["AssignVariableOp", "AssignAddVariableOp"])
                write = self.node(op, scope.handle, first, after=self.waits(scope, 0.7))
                made = [self.node("Identity", second, after=[write])]
            else:
                made = getattr(self, kind)(scope, [first, second], depth + 1)
            scope.values.extend(made)
            scope.nodes.extend(made)
        return scope

    def results(self, scope):
        return [
            self.node("Identity", value, after=scope.nodes[-3:]) for value in self.chance.choices(scope.values, k=2)
        ]

    def branch(self, scope, values, depth):
        flag = self.chance.choice(scope.flags)
        if self.chance.random() < 0.3:
            flag = self.node("Less", *values)
        switches = [self.node("Switch", value, flag, after=self.waits(scope, 0.2)) for value in values]
        handle = self.node("Switch", scope.handle, flag, **RESOURCE)
        flags = self.node("Switch", self.chance.choice(scope.flags), flag, T="type: DT_BOOL")
        sides = []
        for side in (0, 1):
            inner = Scope([f"{name}:{side}" for name in switches], f"{handle}:{side}", [], [f"{flags}:{side}"])
            sides.append(self.results(self.block(inner, depth)))
        return [self.node("Merge", *pair, after=self.waits(scope, 0.05)) for pair in zip(*sides)]

    def loop(self, scope, values, depth):
        frame = {"frame_name": f's: "frame_{len(self.lines)}"'}
        fixed = frame | {"is_constant": "b: true"}
        zero = self.node("Sub", values[0], values[0])
        one = self.node("Cast", self.node("Equal", zero, zero), SrcT="type: DT_BOOL", DstT="type: DT_INT32")
        enters = [self.node("Enter", value, after=self.waits(scope, 0.2), **frame) for value in (zero, *values)]
        step, handle = self.node("Enter", one, **fixed), self.node("Enter", scope.handle, **fixed, **RESOURCE)
        flag = self.node("Enter", self.chance.choice(scope.flags), **fixed, T="type: DT_BOOL")
        merges = [self.node("Merge", enter, f"{enter}_next") for enter in enters]
        shared = []
        if self.chance.random() < 0.2:  # an update that the condition needs, and perhaps the body
            shared = [self.node("AssignAddVariableOp", handle, step)]
        go = self.node("LoopCond", self.node("LessEqual", merges[0], step, after=shared[: self.chance.randint(0, 1)]))
        switches = [self.node("Switch", merge, go) for merge in merges]
        count, *turning = (self.node("Identity", f"{switch}:1") for switch in switches)
        guarded = self.node("Identity", handle, after=[count], **RESOURCE)
        flags = [self.node("Identity", flag, after=[count], T="type: DT_BOOL")]
        inner = self.block(Scope(turning, guarded, [*shared, count], flags), depth)
        for enter, value in zip(enters, [self.node("AddV2", count, step), *self.results(inner)]):
            self.node("NextIteration", value, after=[count], name=f"{enter}_next")
        return [self.node("Exit", switch) for switch in switches[1:]]


def v1_program(seed):
    """Its arguments are the numbers `x` and `y` and the flags `p` and `q`, and its variable is `v`."""
    g = Generator(seed)
    values = [g.node("Placeholder", name=name) for name in "xy"]
    flags = [g.node("Placeholder", name=name, dtype="type: DT_BOOL") for name in "pq"]
    scope = g.block(Scope(values, g.node("VarHandleOp", name="v"), [], flags), 0)
    fetches = [g.node("Identity", value) for value in dict.fromkeys([scope.values[-1], g.chance.choice(scope.values)])]
    return tk.load("\n".join(g.lines), fetches=fetches)
