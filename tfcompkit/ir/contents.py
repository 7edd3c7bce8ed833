"""What an attribute holds, for telling whether two are equal. Its text may only name that, or leave it out."""

import hashlib
import re

from tfcompkit.ir import queries, syntax, tensors
from tfcompkit.ir.program import Program

REFERENCE = re.compile(rf"{syntax.STRING}|dense_resource<(?P<blob>[^<>]+)>|(?P<alias>#[\w$-]++)(?![.<])")
LEFT_OUT = "dense_resource<__elided__>"
LONGEST = 1000  # aliases of aliases can stand for a text of any length


def spelt_out(program: Program, text: str) -> str:
    """With what its aliases and its named constants stand for. Anything long is given by its digest."""
    if "#" in text or "dense_resource" in text:
        text = REFERENCE.sub(lambda found: _meaning(program, found), text)
    return text if len(text) <= LONGEST else _digest(text.encode(errors="replace"))


def _meaning(program: Program, reference: re.Match[str]) -> str:
    lineage = program.structure.lineage
    known = _meanings(program)
    if reference[0] in known:
        return known[reference[0]]
    meaning = reference[0]
    if reference["blob"]:
        data = tensors.blob(reference["blob"], lineage)
        meaning = LEFT_OUT if data is None else f"dense_resource<{_digest(data)}>"
    elif reference["alias"] in lineage.aliases and not lineage.aliases[meaning].startswith("loc("):
        meaning = spelt_out(program, lineage.aliases[meaning])
    known[reference[0]] = meaning
    return meaning


@queries.per_program
def _meanings(program: Program) -> dict[str, str]:
    return {}


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
