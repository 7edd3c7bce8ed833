"""Alias analysis, compiled and not, against its definition."""

import numpy as np

import tfcompkit as tk
from tests.programs import function, random_text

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
        found = tk.aliases(tk.load(random_text(seed)), as_tensorflow=True)
        for handle in found.handles:
            expected, resources = naive_resources(handle), found.resources(handle)
            assert (resources is None) == (None in expected), (seed, handle)
            if resources:
                known += 1
                assert len(resources) == len(expected)
                assert set().union(*map(naive_resources, resources)) == expected, (seed, handle)
    assert known > 200


def test_a_name_is_the_same_however_it_is_spelt():
    body = """%a = "tf.VarHandleOp"() {container = "", shared_name = "w"} : () -> !H
    %b = "tf.VarHandleOp"() {container = "", device = "", shared_name = "\\77"} : () -> !H"""
    assert tk.aliases(function(body)).may_alias("%a", "%b")
