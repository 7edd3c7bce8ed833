"""`collectives` and `origins`, which take a whole dump folder."""

from argparse import Namespace
from typing import Any

import tfcompkit as tk
from tfcompkit.commands import reading
from tfcompkit.commands.command import Answer, Command, in_options, warn


class DumpCommand(Command):
    """`read` gives the result, since it takes more than one module to find it."""

    landmark = ""
    dialect = "hlo"

    def answer(self, result: Any, options: Namespace) -> Answer:
        whys = [result.why(name) for name in options.why]
        if options.json and whys:
            warnings = [hazard.to_dict() for hazard in result.warnings]
            return Answer(data={"why": [why.to_dict() for why in whys], "warnings": warnings})
        if options.json:
            return Answer(data=result.to_dict())
        warn(result.warnings)
        return Answer("\n\n".join(map(repr, whys)) or in_options(result.table()))


class Collectives(DumpCommand):
    about = "list the collectives of a module or a dump folder, with groups, bytes, loops and lines of Python"
    why = "explain a collective"

    def read(self, options: Namespace) -> Any:
        source, _ = reading.source(options.file)
        if isinstance(source, bytes) or not source.is_dir():
            return tk.collectives(super().read(options))
        return tk.collectives(source, options.module)


class Origins(DumpCommand):
    about = "say which pass made each op, from a folder with a dump after every pass"
    why = "trace an op through the passes"

    def read(self, options: Namespace) -> Any:
        return tk.origins(options.file, options.module)
