"""Each kernel, compiled and not, against a slow and obvious version of its rule."""

import random
from dataclasses import dataclass, field

import numpy as np

import tfcompkit as tk
from tests.programs import random_text
from tfcompkit.ir.kernel import ints, ragged, row
from tfcompkit.ir.traversal import chain, reach
from tfcompkit.systems.effects.accesses import Sets, unite
from tfcompkit.systems.effects.rule import Log, order_accesses


@dataclass
class Entry:
    write: int | None = None
    reads: list = field(default_factory=list)
    saw_write: bool = False
    write_saw_write: bool = False
    write_saw_reads: bool = False


def naive_edges(accesses, lone):
    """TensorFlow's own bookkeeping, with three flags per resource where the kernel compares positions."""
    edges, table = set(), {}
    for n, (resource, writes, is_fetch, starts_region) in enumerate(accesses):
        table = {} if starts_region else table
        unknown = table.get(0, Entry())
        others = [r for r in table if (r == resource if resource else r and (is_fetch or not lone[r]))]
        covered = lone[resource]
        for entry in (table[r] for r in others):
            if writes:
                covered |= (unknown.write is None or entry.saw_write) and (not unknown.reads or entry.write_saw_reads)
            else:
                covered |= unknown.write is None or entry.write_saw_write
        for entry in [table[r] for r in others] + [unknown] * (not covered):
            edges.update((m, n) for m in (entry.reads if writes and entry.reads else [entry.write]) if m is not None)
        if not resource and writes:
            table = {r: Entry(entry.write, entry.reads) for r, entry in table.items() if lone[r]}
        elif not resource:
            for entry in table.values():
                entry.write_saw_reads = False
        if writes:
            table[resource] = Entry(n, [], True, True, True)
        else:
            table.setdefault(resource, Entry()).reads.append(n)
            table[resource].saw_write = True
    return edges


def test_order_accesses(either_mode):
    rng, lone = random.Random(1), [False, False, False, False, True, True]
    for _ in range(400):
        accesses = []
        for n in range(rng.randint(1, 25)):
            resource, writes = rng.choice([0, 0, 1, 1, 2, 3, 4, 5]), rng.random() < 0.5
            accesses.append(
                (resource, writes, not resource and writes and rng.random() < 0.3, not n or rng.random() < 0.05)
            )
        resource, *flags = zip(*accesses)
        numbers = ints(range(len(accesses)))
        edges, _ = order_accesses(Log(numbers, ints(resource), *map(np.array, flags), numbers, numbers), np.array(lone))
        assert set(map(tuple, edges.tolist())) == naive_edges(accesses, lone), accesses


def test_unite(either_mode):
    rng = random.Random(2)
    for _ in range(200):
        count, resource_of = rng.randint(1, 12), [rng.randrange(5) for _ in range(20)]
        own = [[(rng.randrange(20), rng.randint(1, 15)) for _ in range(rng.randint(0, 3))] for _ in range(count)]
        parts = [rng.sample(range(op), rng.randint(0, min(op, 3))) for op in range(count)]
        given = Sets(ragged([[claim for claim, _ in o] for o in own]), ints([kinds for o in own for _, kinds in o]))
        sets = unite(ints(range(count)), given, ragged(parts), ints([resource_of] * 2), np.zeros(count, bool), 5)

        def everything(op, own=own, parts=parts):
            return own[op] + [entry for part in parts[op] for entry in everything(part)]

        for op in range(count):
            expected = {}
            for claim, kinds in everything(op):
                expected[resource_of[claim]] = expected.get(resource_of[claim], 0) | kinds
            claims, kinds = row(sets.claims, op), sets.kinds[sets.claims.lo[op] : sets.claims.hi[op]]
            assert sorted(zip((resource_of[claim] for claim in claims), kinds)) == sorted(expected.items())
            for claim, kind in zip(claims, kinds):  # if anything writes, a writer gets the blame
                assert any(c == claim and k & 2 == kind & 2 for c, k in everything(op))


def calls_and_random_ops(rng, count):
    top, functions = tk.Builder(), []
    for g in [*(top.function(f"f{n}") for n in range(count)), top]:
        shape = g.arg("shape", "int32")
        for _ in range(rng.randint(1, 4)):
            if functions and rng.random() < 0.5:
                g.call(rng.choice(functions[-3:]), shape)
            elif rng.random() < 0.85:
                g.RandomUniform(shape, dtype="float32")
            else:
                g.PrintV2(g.constant("here"))
        functions.append(g.returns(shape))
    return top.build(form="flat")


def test_one_resource_may_stand_for_many_without_changing_an_edge(monkeypatch):
    rng, shortened = random.Random(4), 0
    for _ in range(60):
        text, found = tk.to_mlir(calls_and_random_ops(rng, rng.randint(2, 9))), []
        for most in (0, 10**9):
            monkeypatch.setattr("tfcompkit.systems.effects.accesses.MOST_ALIKE", most)
            result = tk.effects(program := tk.load(text))
            edges = [(row["function"], row["before"], row["after"]) for row in result.rows()]
            found.append((edges, sum(len(result.accesses(op)) for op in program.ops)))
        assert found[0][0] == found[1][0]
        shortened += found[0][1] < found[1][1]
    assert shortened > 20


def test_reach(either_mode):
    rng = random.Random(3)
    for _ in range(200):
        count = rng.randint(1, 30)
        needs = [[rng.randrange(count) for _ in range(rng.randint(0, 2))] for _ in range(count)]
        distance = {0: 0}
        for step in range(count):
            distance = {other: step + 1 for op in distance for other in needs[op]} | distance
        needed_by, worklist = reach(0, ragged(needs))
        assert sorted(worklist) == sorted(distance) == np.flatnonzero(needed_by >= 0).tolist()
        assert all(len(chain(needed_by, op)) == distance[op] + 1 for op in distance)
        assert all(op in needs[needed_by[op]] for op in distance if op)


WRAPPERS = ("tf_device.launch", "tf_device.cluster", "tf_executor.island", "tf_executor.graph")


def bodies(op):
    keys = {"tf.If": ["then_branch", "else_branch"], "tf.Case": ["branches"], "tf.While": ["body"]}.get(
        op.type, [op.facts.callee]
    )
    if keys == [None]:
        return [region[0] for region in op.regions][op.type == "tf.WhileRegion" :]
    return [op.program[str(name)].regions[0][0] for key in keys for name in np.ravel(op.attrs[key])]


def origin(value):
    op, k = value.op, value.position
    if op and op.type in ("tf.Identity", "tf.IdentityN"):
        return origin(op.operands[k])
    if op and op.type in WRAPPERS:
        return origin(bodies(op)[0].ops[-1].operands[k])
    passed = passes_through(bodies(op)[0], k) if op and op.facts.callee else None
    return value if passed is None else origin(op.operands[passed])


def passes_through(block, k):
    start = origin(block.ops[-1].operands[k])
    return block.arguments.index(start) if start in block.arguments else None


def naive_resources(value):
    """A set of labels, with None for unknown, straight from the definition."""
    op, k = value.op, value.position
    if op is None:
        owners = [f for f in value.program.functions if value in f.regions[0][0].arguments]
        notes = owners[0].attrs.get("arg_attrs") if owners else None
        return {
            ("id", notes[k]["tf._resource_arg_unique_id"])
            if notes and "tf._resource_arg_unique_id" in notes[k]
            else value
        }
    if op.facts.handle:
        name = tuple(op.attrs.get(key, "") for key in ("container", "shared_name", "device"))
        return {value if op.facts.handle == "fresh" or name[1].startswith("cd2c89b7") else name}
    if op.type in ("tf.Identity", "tf.IdentityN", "tf.Cast", "tf.TPUReplicatedInput"):
        sources = op.operands if op.type == "tf.TPUReplicatedInput" else [op.operands[k]]
    elif op.type in (*WRAPPERS, "tf.IfRegion", "tf.CaseRegion"):
        sources = [block.ops[-1].operands[k] for block in bodies(op)]
    elif op.type in ("tf.While", "tf.WhileRegion"):
        turns = [k]
        for _ in op.results:
            turns.append(None if turns[-1] is None else passes_through(bodies(op)[0], turns[-1]))
        sources = [None if turn is None else op.operands[turn] for turn in turns[1:]]
    elif op.facts.callee or op.type in ("tf.If", "tf.Case"):
        passed = [passes_through(block, k) for block in bodies(op)]
        sources = [None if n is None else op.operands[n + (not op.facts.callee)] for n in passed]
    else:
        return {next((effect.resource for effect in op.facts.effects or () if effect.kind == "alloc"), None)}
    return {label for source in sources for label in (naive_resources(source) if source else [None])}


def test_trace_handles(either_mode):
    known = 0
    for seed in range(40):
        found = tk.aliases(tk.load(random_text(seed)))
        for handle in found.handles:
            expected, resources = naive_resources(handle), found.resources(handle)
            assert (resources is None) == (None in expected), (seed, handle)
            if resources:
                known += 1
                assert len(resources) == len(expected)
                assert set().union(*map(naive_resources, resources)) == expected, (seed, handle)
    assert known > 200
