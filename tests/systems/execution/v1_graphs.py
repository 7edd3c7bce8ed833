"""Graphs with TensorFlow 1's conditionals and loops, spread over CPUs."""

import tfcompkit as tk

FLOAT = 'attr { key: "T" value { type: DT_FLOAT } }'


def attribute(key, value):
    return f'attr {{ key: "{key}" value {{ {value} }} }}'


class V1:
    """Writes a GraphDef, in which a tensor is its name. `pivot` is what a constant waits for, to be in its branch."""

    def __init__(self, device=lambda: 0):
        self.device = device
        self.nodes = []

    def node(self, op, *inputs, attributes=FLOAT, name=None, on=None):
        name = name or f"{op}_{len(self.nodes)}"
        device = f"/device:CPU:{self.device() if on is None else on}"
        self.nodes.append(f'node {{ name: "{name}" op: "{op}" input: {list(inputs)} device: "{device}" {attributes} }}')
        return name

    def constant(self, number, pivot=None, on=None):
        value = attribute("value", f"tensor {{ dtype: DT_FLOAT float_val: {number} }}")
        waits = [f"^{pivot}"] if pivot else []
        return self.node("Const", *waits, attributes=value + attribute("dtype", "type: DT_FLOAT"), on=on)

    def variable(self, name, op="VarHandleOp"):
        attributes = attribute("dtype", "type: DT_FLOAT") + attribute("shape", "shape {}")
        return self.node(op, attributes=attributes, name=name)

    def access(self, op, *inputs):
        return self.node(op, *inputs, attributes=attribute("dtype", "type: DT_FLOAT"))

    def cond(self, test, x, branch):
        """`branch` makes either side from its input."""
        switch = self.node("Switch", x, test)
        sides = [branch(self.node("Identity", f"{switch}:{side}")) for side in (0, 1)]
        return self.node("Merge", *sides, attributes=FLOAT + attribute("N", "i: 2"))

    def loop(self, x, trips, body, handles=(), pivot=None, width=10, frame=None):
        """`body` takes the value that is carried, and the handles. The loop itself is on one device."""
        frame = frame or f"loop{len(self.nodes)}"
        on = self.device()
        place = attribute("frame_name", f's: "{frame}"') + attribute("parallel_iterations", f"i: {width}")
        invariant = place + attribute("T", "type: DT_RESOURCE") + attribute("is_constant", "b: true")
        handles = [self.node("Enter", handle, attributes=invariant) for handle in handles]
        merges = []
        for place_in_loop, first in enumerate([self.constant(0, pivot, on), x]):
            enter = self.node("Enter", first, attributes=FLOAT + place, on=on)
            again = f"{frame}/next{place_in_loop}"
            merges.append(self.node("Merge", enter, again, attributes=FLOAT + attribute("N", "i: 2"), on=on))
        more = self.node("Less", merges[0], self.constant(trips, merges[0], on), on=on)
        goes_on = self.node("LoopCond", more, attributes="", on=on)
        switches = [self.node("Switch", merge, goes_on, on=on) for merge in merges]
        count, carried = (self.node("Identity", f"{switch}:1", on=on) for switch in switches)
        counted = self.node("AddV2", count, self.constant(1, count, on), on=on)
        self.node("NextIteration", counted, name=f"{frame}/next0", on=on)
        self.node("NextIteration", body(carried, handles), name=f"{frame}/next1", on=on)
        return self.node("Exit", switches[1], on=on)

    def program(self, *fetches):
        return tk.load("\n".join(self.nodes), fetches=list(fetches))


def random_graph(rng, most_accesses=7):
    g = V1(lambda: rng.randrange(3))
    accesses = []

    def fill(x, handles, count, depth):
        """All that it makes is dead if `x` is, and comes before what it returns."""
        pivot = g.node("Identity", x)
        values = [pivot]
        for _ in range(count):
            value = rng.choice(values)
            after = [f"^{rng.choice(values)}"]
            kind = rng.choice("arw" + "cl" * (depth < 2))
            if kind in "rw":
                accesses.append(2**depth)  # how often it may run
            if kind == "a" or (kind in "rw" and sum(accesses) > most_accesses):
                made = g.node(rng.choice(["AddV2", "Sub"]), value, g.constant(rng.randint(1, 3), pivot), *after)
            elif kind == "r":
                made = g.access("ReadVariableOp", rng.choice(handles), *after)
            elif kind == "w":
                write = g.access(rng.choice(["AssignVariableOp", "AssignAddVariableOp"]), rng.choice(handles), value)
                made = g.node("Identity", value, f"^{write}")
            elif kind == "c":
                test = g.node("Less", value, g.constant(rng.randint(1, 4), pivot))
                made = g.cond(test, value, lambda x: fill(x, handles, 1, depth + 1))
            else:
                trips = rng.choice([0, 1, 2, 2])
                width = rng.choice([1, 10])
                made = g.loop(value, trips, lambda x, inner: fill(x, inner, 2, depth + 1), handles, pivot, width)
            values.append(made)
        return g.node("AddN", *values, attributes=FLOAT + attribute("N", f"i: {len(values)}"))

    return g.program(fill(g.constant(2), [g.variable("v"), g.variable("w")], 4, 0))
