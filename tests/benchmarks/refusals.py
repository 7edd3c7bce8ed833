"""How long it takes to refuse a gzip file that is past the size limit."""

import gzip
import struct
import sys
import time
import zlib

import tfcompkit as tk
from tests.benchmarks.common import print_header, print_row

BLOCK = 2**22
MEMBER = 2**16  # as bgzip makes them


def one_member(text, size):
    """The text again and again. The checksum is wrong, but stands past the limit."""
    packer = zlib.compressobj(wbits=16 + zlib.MAX_WBITS)
    first, again = (packer.compress(text) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + again * (size // len(text) - 1) + packer.flush()[:-4] + struct.pack("<I", size % 2**32)


def many_members(text, size):
    """They differ in their times."""
    member = gzip.compress(text[:MEMBER])
    return b"".join(member[:4] + struct.pack("<I", second) + member[8:] for second in range(size // MEMBER))


KINDS = {
    "One member": (one_member, 3 * 2**30),
    "One member, whose stated size has wrapped at 4 GiB": (one_member, 2**32 + BLOCK),
    "Many members that differ": (many_members, 2**31 + MEMBER),
}


def refusals(bench):
    """Processor time to refuse a gzip file that is past the size limit."""
    texts = {"Spaces": b" " * BLOCK, "A program": bench.file("mlir", "graph").read_bytes()[:BLOCK]}
    print_header("", *texts)
    for label, (packed, size) in KINDS.items():
        times = [refusal_time(packed(text, size)) for text in texts.values()]
        print_row(label, *(bench.judge(f"Refusing a gzip file. {label}", taken, " s", at_most=2) for taken in times))


def refusal_time(data):
    start = time.process_time()
    try:
        tk.load(data)
    except tk.InputError as error:
        if "too large" in error.message:
            return time.process_time() - start
    sys.exit("A gzip file was not refused for its size.")
