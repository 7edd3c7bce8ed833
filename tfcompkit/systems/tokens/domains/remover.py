"""The pass that undoes the isolator. (XLA's hlo_domain_remover.cc)"""

from collections import defaultdict

from tfcompkit.ir.arrays import Ints, where
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import text
from tfcompkit.ir.hlo.program import HloProgram, checked_hlo
from tfcompkit.ir.hlo.rewrite import Rewrite
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.tokens.domains import rule


def remove_domains(program: Program) -> HloProgram:
    """Give each instruction without a sharding that of its domain, and delete the domain instructions.

    A domain is a set of instructions that data edges join without passing a domain instruction.

    >>> import tfcompkit as tk
    >>> b = tk.HloBuilder()
    >>> module = b.build(b.negate(b.recv("f32[4]", channel=1, sharding=0)))
    >>> tk.remove_domains(module)["negate"].attrs["sharding"]
    Raw('{maximal device=0}')
    >>> "sharding" in tk.remove_domains(tk.isolate_domains(module).program)["negate"].attrs
    False
    """
    module = checked_hlo(program)
    rewrite = Rewrite(module)
    domain = rule.domains(module, are_isolated=False)
    named = _named_shardings(module, domain)
    is_domain = hlo.having(module, "domain")
    is_unsharded = hlo.shardings(module)[0] == 0
    for op in where(is_unsharded & hlo.is_instruction(module) & ~is_domain).tolist():
        sayers = named.get(domain[op], {})
        shardings = [sharding for sharding in sayers if not hlo.is_tuple_sharding(sharding)]
        if len(shardings) > 1:
            first, second = (f"{Op(module, sayers[sharding])} says {sharding}" for sharding in shardings[:2])
            raise Op(module, op).error(
                f"{Op(module, op)} has no sharding, and in its domain {first} but {second}: "
                "expected one sharding per domain, as isolate_domains leaves them"
            )
        if shardings:
            rewrite.set_texts(op, {**hlo.texts(module, op), "sharding": shardings[0]})
    rewrite.bypass({op: hlo.operands(module, op)[0] for op in where(is_domain).tolist()})
    return rewrite.finish()


def _named_shardings(program: Program, domain: Ints) -> dict[int, dict[str, int]]:
    """For each domain: the shardings that its borders name, or else its instructions have, each with a witness."""
    at_borders = defaultdict[int, dict[str, int]](dict)
    for op in hlo.rows_of(program, "domain").tolist():
        sides = text.entries(hlo.texts(program, op).get("domain", "")) or {}
        for side, ends in (("exit", hlo.operands(program, op)), ("entry", hlo.users(program, op))):
            if sharding := hlo.usual_sharding(sides.get(side, "")):
                for end in ends:
                    at_borders[domain[end]].setdefault(sharding, op)
    inside = defaultdict[int, dict[str, int]](dict)
    for op in where(hlo.shardings(program)[0] > 0).tolist():
        inside[domain[op]].setdefault(hlo.sharding(program, op), op)
    return inside | at_borders
