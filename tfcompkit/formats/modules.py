"""The modules of a dump folder, a pass log or a file with separators."""

import os
from collections.abc import Iterator

from tfcompkit.formats.content import Stored, chosen, modules_of, path_of
from tfcompkit.formats.files import load, note_recipe
from tfcompkit.ir.errors import InputError, printable
from tfcompkit.ir.program import Program


class Modules:
    """`names` has a name for each. Index it with a number from 0, or with a part of a name, to read that module."""

    def __init__(self, source: Stored, name: str | None) -> None:
        self.parts = modules_of(source, name)
        self.names = [part.title for part in self.parts]
        self._path = path_of(source)
        self._name = name or self._path
        self._programs: dict[int, Program] = {}

    @property
    def are_steps(self) -> bool:
        """Whether they follow from one another, as a dump's do. A SavedModel's meta graphs do not."""
        return len(self) > 1 and not self.parts[0].is_meta_graph

    def __len__(self) -> int:
        return len(self.parts)

    def __getitem__(self, module: int | str) -> Program:
        place = chosen(self.parts, module, self._name)
        if place not in self._programs:
            self._programs[place] = load(self.parts[place].read())
            if self._path:
                note_recipe(self._programs[place], "load", self._path, {"module": place if len(self) > 1 else None})
        return self._programs[place]

    def __iter__(self) -> Iterator[Program]:
        return map(self.__getitem__, range(len(self)))

    def rows(self) -> list[dict[str, object]]:
        """One dict per module, as `pandas.DataFrame` takes them."""
        return [{"module": place, "name": name} for place, name in enumerate(self.names)]

    def __repr__(self) -> str:
        lines = [f"{place:5}  {name}" for place, name in enumerate(self.names)]
        return printable("\n".join([f"Modules: {len(self):,}", *lines]))


def modules(source: Stored, *, name: str | None = None) -> Modules:
    r"""List the modules in a dump folder, a log or a file that `// -----` divides, or a SavedModel's meta graphs.

    `explore` shows them one after another. `load(source, module=...)` reads one, with all of its options.

    >>> import tfcompkit as tk
    >>> found = tk.modules("func.func @f() { return }\n// -----\nfunc.func @g() { return }")
    >>> found.names, found[-1]
    (['f, line 1', 'g, line 3'], Program: 0 ops in @g)
    """
    if not isinstance(source, str | bytes | os.PathLike):
        raise InputError(f"expected a path, bytes or text, but this is a {type(source).__name__}")
    return Modules(source, name)
