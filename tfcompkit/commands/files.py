"""The commands that list a file's modules, and draw one."""

from argparse import ArgumentParser, Namespace
from typing import Any

import tfcompkit as tk
from tfcompkit.commands import reading
from tfcompkit.commands.command import Answer, Command, add_output, one_or_two
from tfcompkit.view.analyses import offered

USUALLY_DRAWN = {"tf": ["effects", "prune"], "hlo": ["verify", "ordering", "prune", "domains"]}


class Modules(Command):
    about = "list the modules in a dump folder, a log or a file"

    def add_shared_options(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", help="a file or folder, or '-' for standard input")
        parser.set_defaults(output=None)

    def read(self, options: Namespace) -> Any:
        source, name = reading.source(options.file)
        return tk.modules(source, name=name)

    def answer(self, modules: Any, options: Namespace) -> Answer:
        return Answer(repr(modules), {"modules": modules.rows()})


class Draw(Command):
    about = "draw the graph with its effect edges and pruned ops"
    why = "draw only the neighbourhood of an op"

    def add_options(self, parser: ArgumentParser) -> None:
        add_output(parser, "a name in .svg, or in .html for a page with the source and the whys, or '-'", required=True)
        known = f"{', '.join(offered('tf'))}; for HLO {', '.join(offered('hlo'))}"
        parser.add_argument("--show", action="append", metavar="ANALYSIS", help=known)
        parser.add_argument("--lanes", action="store_true", help="only ops with effects, in a lane per resource")
        parser.add_argument("--dark", action="store_true", help="for a dark background")

    def answer(self, program: tk.Program, options: Namespace) -> Answer:
        names = one_or_two(options.why)
        view = "lanes" if options.lanes else None
        wrote = Answer(f"Wrote {options.output}", {"output": options.output})
        if options.output.lower().endswith((".html", ".htm")):
            tk.explore(program, select=names, show=options.show, view=view).save(options.output)
            return wrote
        order = tk.ordering if program.dialect == "hlo" else tk.effects
        picture = tk.draw(
            order(program).why(*names) if len(names) == 2 else program,
            show=options.show or USUALLY_DRAWN[program.dialect],
            view=view or "graph",
            around=names[0] if len(names) == 1 else None,
            dark=options.dark,
        )
        if options.output == "-":
            return Answer(picture.svg.rstrip("\n"), {"svg": picture.svg})
        picture.save(options.output)
        return wrote
