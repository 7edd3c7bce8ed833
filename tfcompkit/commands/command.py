"""What all commands share, and the command that an analysis gets by being listed in `systems`."""

import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any, NamedTuple

from tfcompkit import systems
from tfcompkit.commands import reading
from tfcompkit.explain.result import Result
from tfcompkit.explain.why import Why
from tfcompkit.ir.errors import InputError, printable
from tfcompkit.ir.facts import LANDMARKS
from tfcompkit.ir.program import Program

# How the advice in a message is said on the command line.
AS_OPTIONS = {
    r"host=\{'?(\w+)'?: data[^}]*\}": r"--host \1=DATA",
    r"host=\{(\S+): None\}": r"--host \1",
    r"as_tensorflow=True": "--as-tensorflow",
    r"module=N": "--module N",
    r"tfcompkit\.modules\(FILE\)": "tfcompkit modules FILE",
    r"with it, as a group": "with --peer FILE",
    r"Say so with ops=.*?, or skip it": "Skip it",
    r"compute='(\w+)'": r"--compute \1",
    r"(variables|inputs)=\{.*?\}": r"--\1",
    r"with (ops=\{.*?\})": r"with tfcompkit.search(program, \1)",
    r"raise max_(\w+)": r"raise --max-\1",
}


class Answer(NamedTuple):
    """A text for people, data for `--json`, and the exit status. Only the one that was asked for need be there."""

    text: str = ""
    data: dict[str, Any] | None = None
    status: int = 0


class Command:
    about = ""
    why = ""  # what --why does, if it is an option
    landmark = "effects"  # the change that --landmark is about, if it is an option
    dialect: str | None = None

    def __init__(self, name: str) -> None:
        self.name = name

    def add_shared_options(self, parser: ArgumentParser) -> None:
        reading.add_options(parser, self.dialect)
        if self.why:
            about = f"{self.why} (a name, %%value or line number)"
            parser.add_argument("--why", action="append", default=[], metavar="OP", help=about)
        if self.landmark:
            parser.add_argument(
                "--landmark", choices=LANDMARKS[self.landmark], help="answer as an older TensorFlow did"
            )

    def add_options(self, parser: ArgumentParser) -> None:
        """Those of its own."""

    def read(self, options: Namespace) -> Any:
        return self.dated(reading.program(reading.module(options), options, options.fetch), options)

    def dated(self, program: Program, options: Namespace) -> Program:
        """As it was saved, unless --landmark is given."""
        if options.landmark is None:
            return program
        return program.with_landmark("tokens" if program.dialect == "hlo" else self.landmark, options.landmark)

    def answer(self, program: Any, options: Namespace) -> Answer:
        raise NotImplementedError


class AnalysisCommand(Command):
    """Lists the findings, or with --why explains. It exits with 1 if a finding is a fault."""

    why = "explain an op"
    takes_pairs = False  # two of --why are one question, whatever they are
    beside_why: tuple[str, ...] = ()  # the keys of the JSON that stay with --why

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.analyses = {d: systems.analyses(d)[name] for d in ("tf", "hlo") if name in systems.analyses(d)}
        self.usual = next(iter(self.analyses.values()))
        paragraph = (self.usual.__doc__ or self.usual.title).partition("\n\n")[0]
        sentence = " ".join(paragraph.split()).partition(". ")[0].removesuffix(".")
        self.about = self.about or sentence[:1].lower() + sentence[1:]
        if self.usual.dialects == ("hlo",):
            self.dialect = "hlo"
            self.landmark = "tokens"
        self.landmark = self.usual.landmark or self.landmark

    def analyse(self, program: Program, options: Namespace) -> Any:
        return self.analyses.get(program.dialect, self.usual)(program)

    def text(self, result: Any) -> str:
        return listing(headline(result), [finding.text for finding in result.findings])

    def status(self, result: Any) -> int:
        return int(any(finding.status == "fault" for finding in result.reported()))

    def whys(self, result: Result, names: Sequence[str]) -> list[Why]:
        if self.takes_pairs or (len(names) == 2 and result.explains([result.thing(name) for name in names])):
            return [result.why(*one_or_two(names))]
        return [result.why(name) for name in names]

    def answer(self, program: Program, options: Namespace) -> Answer:
        return self.answer_from(self.analyse(program, options), options)

    def answer_from(self, result: Any, options: Namespace) -> Answer:
        whys = self.whys(result, options.why) if options.why else []
        status = self.status(result)
        if not options.json:
            warn([] if result.lists_warnings else result.warnings)
            return Answer("\n\n".join(map(repr, whys)) or self.text(result), status=status)
        if not whys:
            return Answer(data=result.to_dict(), status=status)
        whole = result.to_dict() if self.beside_why else {}
        data = {"why": [why.to_dict() for why in whys], "warnings": [h.to_dict() for h in result.warnings]}
        return Answer(data=data | {key: whole[key] for key in self.beside_why}, status=status)


def add_output(parser: ArgumentParser, about: str, required: bool = False) -> None:
    parser.add_argument("-o", "--output", metavar="OUT", required=required, help=about)
    parser.add_argument("--force", action="store_true", help="replace the output file if it exists")


def one_or_two(names: Sequence[str]) -> Sequence[str]:
    if len(names) > 2:
        raise InputError(f"--why is given {len(names)} times: expected one op, or two")
    return names


def headline(result: object) -> str:
    return repr(result).partition("\n")[0]


def listing(heading: str, lines: Sequence[object]) -> str:
    return "\n".join([heading, *(f"  {line}" for line in lines)])


def warn(warnings: Sequence[object]) -> None:
    for warning in warnings:
        print(printable(str(warning)), file=sys.stderr)


def in_options(text: str) -> str:
    for pattern, option in AS_OPTIONS.items():
        text = re.sub(pattern, option, text)
    return text
