"""Samples of each format, ways to damage them, and what must then hold."""

import gzip
import re
import warnings
from contextlib import suppress

import tfcompkit as tk
from tests.programs import CORPUS, GRAPHS, MODULES, stablehlo_texts
from tfcompkit.formats.text import to_text

READERS = ("mlir", "hlo", "pbtxt", "pb", "stablehlo", "log")
LARGEST = 6_000
TOKEN = re.compile(rb'"[^"\n]*"|[\w%@#!^.-]+|\s+|.', re.DOTALL)
LINE, BYTE = re.compile(rb".*\n?"), re.compile(rb".", re.DOTALL)
ODD = [b"0", b"-1", b"99999999999999999999", b"2147483648", b'""', b"{}", b"()", b"[]", b"?", b"*", b"\xff", b"unit"]
PREFIXES = [b"", b"I0000 00:00:1.5 7 a.cc:1] ", b"2020-04-19 14:45:35.1: I b.cc:2] "]
BETWEEN = [b"// -----\n", b"```\n", b"// -----// IR Dump After A //----- //\n", b"INFO:root:Graph:\n"]


def samples(reader):
    if reader == "log":
        texts = [text for other in READERS[:3] for text in samples(other)[::9] if len(text) < 1500]
        return [
            b"".join(PREFIXES[n % 3] + line for line in text.splitlines(keepends=True)) + BETWEEN[n % 4] + texts[n - 1]
            for n, text in enumerate(texts)
        ]
    if reader == "stablehlo":
        return [text.encode() for *_, text in stablehlo_texts() if len(text) < LARGEST]
    folder = {"mlir": CORPUS, "hlo": MODULES}.get(reader, GRAPHS)
    paths = sorted(folder.rglob(f"*.{'pbtxt' if reader == 'pb' else reader}*"))
    found = [gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in paths]
    if reader == "pb":
        texts, found = [text for text in found if len(text) < 4 * LARGEST], []
        for text in texts:
            with suppress(tk.InputError):
                found.append(tk.read_graphdef(text).to_bytes())
    return [data for data in found if 0 < len(data) < LARGEST]


def damaged(data, other, rng):
    """Cut off, or with a line, a token or a byte dropped, doubled, or taken from elsewhere."""
    if rng.random() < 0.05:
        return data[: rng.randrange(len(data) + 1)]
    split = rng.choice([TOKEN, TOKEN, TOKEN, TOKEN, LINE, BYTE]).findall
    parts, spare = split(data) or [b""], split(rng.choice([data, other])) or [b""]
    place = rng.randrange(len(parts))
    kin = [part for part in spare if part[:1].isalnum() == parts[place][:1].isalnum() and not part.isspace()] or spare
    kin = [part for part in kin if part[:1] == parts[place][:1] or rng.random() < 0.1] or kin
    parts[place] = rng.choice([b"", parts[place] * 2, rng.choice(ODD), *[rng.choice(kin)] * 4])
    return b"".join(parts)


def analyse(program):
    if not program.functions:
        return
    if program.dialect == "hlo":
        analyses = [tk.ordering, tk.dataflow, tk.points_to, tk.prune, tk.isolate_domains, tk.assign_layouts]
        analyses += [lambda program: tk.verify(program, order=True), lambda program: tk.dataflow(program, ssa=True)]
    else:
        analyses = [tk.effects, tk.aliases, tk.prune, tk.consts, tk.diagnose, tk.devices, tk.races, tk.break_up_islands]
    for analysis in (to_text, *analyses, lambda program: tk.run(program, max_steps=200, max_bytes=10**6)):
        with suppress(tk.InputError):
            repr(analysis(program))


def survives(data):
    """Anything is either read and analysed, or refused with its place. Returns whether it was read."""
    with warnings.catch_warnings(action="ignore"):
        try:
            programs = list(tk.modules(data, name="given"))
        except tk.InputError as error:
            is_binary = re.search(rb"[\x00-\x08\x0e-\x1a]", data) or error.message.startswith("this is ")
            assert str(error).startswith("given:")
            assert error.line or is_binary or re.search("'.+'|function |binary data|gzip", error.message), error
            return False
        for program in programs:
            analyse(program)
    return True
