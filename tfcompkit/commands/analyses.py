"""`report`, and what is particular to the commands of single analyses."""

import re
import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from typing import Any

import tfcompkit as tk
from tfcompkit.commands import reading
from tfcompkit.commands.command import AnalysisCommand, Answer, Command, add_output, headline, in_options, listing
from tfcompkit.commands.trips import with_output
from tfcompkit.explain.why import counted
from tfcompkit.formats.text import language, to_text
from tfcompkit.systems.jit.result import DEVICES

AS_CONCLUDED = "give what TensorFlow concludes, even where that is wrong"
PAIRS = "explain an op, or if given twice a pair"


class Report(Command):
    about = "run every analysis, and sum up what they find"

    def add_options(self, parser: ArgumentParser) -> None:
        parser.set_defaults(takes_main_module=True)

    def answer(self, program: tk.Program, options: Namespace) -> Answer:
        found = tk.report(program)
        return Answer(in_options(repr(found)), {"analyses": found.rows()}, int(bool(found.faults)))


class Effects(AnalysisCommand):
    about = "list the ops that must keep their order"
    why = PAIRS
    takes_pairs = True

    def add_options(self, parser: ArgumentParser) -> None:
        parser.add_argument("--as-tensorflow", action="store_true", help=AS_CONCLUDED)

    def analyse(self, program: tk.Program, options: Namespace) -> Any:
        if program.dialect == "hlo":
            return tk.ordering(program)
        return tk.effects(program, as_tensorflow=options.as_tensorflow)

    def text(self, result: Any) -> str:
        return listing(counted(len(result.findings), "effect edge"), result.edges)

    def answer_from(self, result: Any, options: Namespace) -> Answer:
        answer = super().answer_from(result, options)
        if answer.data and len(options.why) == 2:
            answer.data["ordered"] = result.ordered(*options.why)
        return answer


class Prune(AnalysisCommand):
    about = "list the ops that can be dropped"
    why = "explain why an op is kept or pruned"

    def add_options(self, parser: ArgumentParser) -> None:
        parser.add_argument("--preserve", action="append", default=[], metavar="TYPE", help="keep all ops of this type")
        about = "graph pruning, or removal of unused ops"
        parser.add_argument("--method", choices=("auto", "graph", "unused"), default="auto", help=about)
        add_output(parser, "write the pruned program")

    def text(self, result: Any) -> str:
        lines = [f"{op} ({op.type}), line {op.line}" if op.line else f"{op} ({op.type})" for op in result.pruned]
        return listing(result.heading, lines)

    def status(self, result: Any) -> int:
        return 0

    def answer(self, program: tk.Program, options: Namespace) -> Answer:
        result = tk.prune(program, preserve=options.preserve, method=options.method)
        answer = self.answer_from(result, options)
        if options.output == "-":
            text = to_text(result.program)
            return Answer(text.rstrip("\n"), {language(program).lower(): text})
        if options.output:
            tk.save(result.program, options.output)
        return answer


class Consts(AnalysisCommand):
    about = "say what must be constant, and whether jit_compile will fail"
    why = "explain an argument or op"
    dialect = "tf"

    def add_options(self, parser: ArgumentParser) -> None:
        parser.add_argument("--function", metavar="NAME", help="analyse this function, not the main one")
        parser.add_argument("--as-tensorflow", action="store_true", help=AS_CONCLUDED)
        about = "take TensorFlow's cache to be sound; --no-intended is the same as --as-tensorflow"
        parser.add_argument("--intended", action=BooleanOptionalAction, help=about)

    def answer(self, program: tk.Program, options: Namespace) -> Answer:
        result = tk.consts(program, options.function, intended=options.intended, as_tensorflow=options.as_tensorflow)
        text, data, _ = self.answer_from(result, options)
        diagnosis = tk.diagnose(program, options.function)
        if data:
            data["verdict"] = diagnosis.verdict
        if data and not options.why:
            data["faults"] = diagnosis.to_dict()["faults"]
        elif not options.why:
            text = "\n".join([text, repr(diagnosis), *(f"\n{fault.why()!r}" for fault in diagnosis.faults[:1])])
        return Answer(text, data, int(diagnosis.verdict == "will fail"))


class Diagnose(AnalysisCommand):
    about = "say whether jit_compile will work, and what it will silently change"
    why = "explain the fault that an op has a part in"
    dialect = "tf"

    def add_options(self, parser: ArgumentParser) -> None:
        parser.add_argument("--function", metavar="NAME", help="ask what compiling this function would do")
        parser.add_argument("--device", type=str.upper, choices=DEVICES, default="CPU", help="what to compile for")

    def analyse(self, program: tk.Program, options: Namespace) -> Any:
        return tk.diagnose(program, options.function, options.device)

    def text(self, result: Any) -> str:
        return repr(result)

    def status(self, result: Any) -> int:
        return int(result.verdict == "will fail")


class Shapes(AnalysisCommand):
    about = "infer the shape of every tensor, and list the ops whose inputs cannot fit"
    why = "explain the shapes that an op gives"
    dialect = "tf"
    landmark = ""

    def add_options(self, parser: ArgumentParser) -> None:
        about = "the shape of an argument or a variable, such as x=8,4 or x=?,4"
        parser.add_argument("--given", action="append", default=[], metavar="NAME=SIZES", help=about)
        parser.add_argument("--function", metavar="NAME", help="start from this function, not the main one")

    def analyse(self, program: tk.Program, options: Namespace) -> Any:
        given = {}
        for text in options.given:
            parts = re.fullmatch(r"(.+)=((?:(?:\d{1,18}|\?)(?:,|$))*)", text, re.ASCII)
            if parts is None:
                raise tk.InputError(f"--given {text} is no shape: expected a name and sizes, such as x=8,4 or x=?,4")
            given[parts[1]] = [None if size == "?" else int(size) for size in parts[2].split(",") if size]
        return tk.shapes(program, given, function=options.function)

    def text(self, result: Any) -> str:
        return "\n".join(
            [listing(headline(result), list(result.lines())), *(finding.text for finding in result.findings)]
        )


class Verify(AnalysisCommand):
    about = "check an HLO module, and list every fault"
    why = "explain an op's faults"
    beside_why = ("valid", "findings")

    def add_options(self, parser: ArgumentParser) -> None:
        parser.add_argument("--order", action="store_true", help="add XLA's own check for deadlocks")

    def analyse(self, program: tk.Program, options: Namespace) -> Any:
        return tk.verify(program, order=options.order)


class Dataflow(AnalysisCommand):
    about = "say what each position of an HLO module can hold"
    why = "explain a position, or if given twice a pair"
    takes_pairs = True
    beside_why = ("count",)

    def add_options(self, parser: ArgumentParser) -> None:
        kinds = parser.add_mutually_exclusive_group()
        kinds.add_argument("--ssa", action="store_true", help="merge values into phis")
        kinds.add_argument("--buffers", action="store_true", help="points-to analysis, with logical buffers")

    def analyse(self, program: tk.Program, options: Namespace) -> Any:
        if faults := tk.verify(program).faults:
            raise faults[0].op.error(f"{faults[0].message}. This module is invalid: see tfcompkit verify")
        return tk.points_to(program) if options.buffers else tk.dataflow(program, ssa=options.ssa)

    def text(self, result: Any) -> str:
        data = result.to_dict()
        holdings = [f"{row['position']} holds {', '.join(row['sources']) or 'nothing'}" for row in data["positions"]]
        lists = {"Live out": data["live_out"], "Phis": data["phis"]}
        lines = [f"{title}: {', '.join(names)}" for title, names in lists.items() if names]
        return "\n".join([listing(headline(result), holdings), *lines])


class Races(AnalysisCommand):
    about = "list the accesses to a variable that may come in either order"
    why = PAIRS
    takes_pairs = True
    beside_why = ("races",)

    def read(self, options: Namespace) -> tk.Program:
        return self.dated(reading.program_to_run(options), options)

    def analyse(self, program: tk.Program, options: Namespace) -> Any:
        return tk.races(program, options.fetch)

    def status(self, result: Any) -> int:
        if result.doubtful and not result.races:
            print("tfcompkit: it cannot be told whether this program races", file=sys.stderr)
            return 2
        return int(bool(result.races))


class Devices(AnalysisCommand):
    about = "spread TPU devices from arguments and placed ops"
    why = "explain an op's device"
    landmark = ""

    def add_options(self, parser: ArgumentParser) -> None:
        add_output(parser, "write the program with its new devices")

    def text(self, result: Any) -> str:
        data = result.to_dict()
        lines = [f"{row['op']} on {row['device']}, in sweep {row['sweep']}" for row in data["ops"] if row["sweep"]]
        for function, devices in data["results"].items():
            lines += [f"result {n} of {function} on {device}" for n, device in enumerate(devices) if device]
        return listing(headline(result), lines)

    def answer_from(self, result: Any, options: Namespace) -> Answer:
        return with_output(super().answer_from(result, options), result, options.output)
