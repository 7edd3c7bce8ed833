"""Which of the modules in a dump folder a question is about."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tfcompkit.explain.why import listed
from tfcompkit.formats.content import Part, chosen
from tfcompkit.formats.dump_folder import Compilation, compilations
from tfcompkit.formats.files import content_of


class Choice(NamedTuple):
    """The compilation that a question is about, and those that were passed over without the user's say."""

    compilation: Compilation
    others: list[Compilation]

    @property
    def path(self) -> Path:
        return self.compilation.stages[-1].path

    @property
    def note(self) -> str:
        names = [other.name for other in self.others]
        others = f" For {listed(names, most=2)}, give a part of the name as module=N." if names else ""
        return f"This is {self.path.name}.{others}"


def as_path(source: object) -> Path | None:
    is_path = isinstance(source, str | os.PathLike) and os.path.exists(os.path.expanduser(source))
    return Path(str(source)).expanduser() if is_path else None


def called(found: Sequence[Compilation], module: object) -> list[Compilation]:
    """Those with this in their name, or all for None. JAX may compile one function several times."""
    if not isinstance(module, str):
        return list(found) if module is None else []
    exactly = [one for one in found if module in (one.name, one.name.rpartition(".")[2])]
    return exactly or [one for one in found if module.lower() in one.name.lower()]


def largest(found: Sequence[Compilation]) -> Choice:
    """Of those with collectives, if there are any."""
    first, *others = sorted(found, key=lambda one: one.weight, reverse=True)
    return Choice(first, others)


def choose(folder: Path, module: int | str | None) -> Choice | None:
    """None if XLA has not dumped here."""
    found = compilations(folder)
    if not found:
        return None
    if meant := called(found, module):
        return largest(meant)
    parts = [Part(one.name, lambda: content_of(folder)) for one in found]
    return Choice(found[chosen(parts, module, str(folder))], [])
