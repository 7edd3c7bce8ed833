"""Random programs, and all their outcomes by plain enumeration and by the search."""

import tfcompkit as tk
from tests.programs import ring_of
from tfcompkit.systems.execution.run import start


def enumerated(program, remember, **options):
    """Every move in every state. With `remember`, a state that was seen is not walked again."""
    outcomes, seen, pending = set(), set(), [start(program, options)]
    while pending:
        machine = pending.pop()
        if not (moves := machine.moves()):
            outcomes.add(machine.outcome())
        if remember:
            key = machine.key()
            if key in seen:
                continue
            seen.add(key)
        for move in moves:
            pending.append(machine.copy())
            pending[-1].do(move)
    return outcomes


def searched(program, **options):
    found = tk.search(program, **options)
    assert found.complete
    for run in found.outcomes:
        assert tk.run(program, schedule=run.schedule, **options).machine.outcome() == run.machine.outcome()
    return {run.machine.outcome() for run in found.outcomes}


def random_transfers(rng, size, devices):
    b = tk.HloBuilder()
    routes = [ring_of(devices), [(0, 1)], [(1, 0)], ring_of(devices)[:-1]]

    def steps(value, count, depth=0):
        values, tokens, route = [value], [], rng.choice(routes)
        for kind in rng.sample(
            ["send", "recv", "send", "recv", "collective", "nested"][: count + 2 * (count > 2)], count
        ):
            token = rng.choice(tokens) if tokens and rng.random() < 0.6 else b.after_all()
            given = b.add(rng.choice(values), len(values))
            if kind == "send":
                tokens.append(b.send_with_token(given, token, route=route))
            elif kind == "recv":
                data, token = b.recv_with_token("u32[]", token, route=route)
                values.append(data)
                tokens.append(token)
            elif kind == "collective" or depth:
                values.append(b.all_reduce(given, to_apply=b.add))
            elif rng.random() < 0.5:
                is_first = b.compare(b.replica_id(), 0, direction="EQ")
                values.append(b.conditional(is_first, [lambda x: steps(x, 2, 1), lambda x: steps(x, 1, 1)], given))
            else:
                more, body = lambda s: b.compare(s[0], 2, direction="LT"), lambda s: (b.add(s[0], 1), steps(s[1], 2, 1))
                values.append(b.while_loop(more, body, (0, given))[1])
        return b.add(b.multiply(values[-1], 10), values[len(values) // 2])

    return b.build(steps(b.replica_id(), size))


def random_accesses(rng, size, form="graph", nested=True):
    top = tk.Builder()

    def fill(g, handles, count, depth=0):
        values, nodes = [g.constant(2.0)], []
        for n in range(count):
            after = [node for node in nodes if form == "graph" and rng.random() < 0.2]
            handle, kind = rng.choice(handles), rng.choice("rrwwa" + "cis" * (nested and not depth))
            value = g.AddV2(rng.choice(values), float(n + 1))
            if kind == "r":
                values.append(node := g.ReadVariableOp(handle, after=after))
            elif kind in "wa":
                node = g.op("AssignVariableOp" if kind == "w" else "AssignAddVariableOp", handle, value, after=after)
            elif kind == "s":
                switch = g.Switch(value, g.Greater(value, 4.0))
                update = g.AssignVariableOp(handle, switch[1], after=after)
                sides = g.Identity(switch[1], after=update), rng.choice([switch[0], values[-1]])
                values.append(node := g.Merge(*sides))
            else:
                callees = [top.function(f"f{n}_{k}") for k in range(1 + (kind == "i"))]
                for callee in callees:
                    inner, ops = fill(callee, [callee.arg("h", "resource")], 2, 1)
                    callee.returns(inner[-1], *(op for op in ops if op not in inner))
                if kind == "c":
                    node = g.call(callees[0], handle, after=after)
                else:
                    node = g.If(
                        g.Greater(value, 4.0), handle, then_branch=callees[0], else_branch=callees[1], after=after
                    )
                values.append(node)
            nodes.append(node)
        return values, nodes

    values, nodes = fill(top, [top.variable("v"), top.variable("w")], size)
    return top.build(*values[1:], *(node for node in nodes if node not in values and form == "graph"), form=form)
