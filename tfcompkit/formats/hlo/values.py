"""Channels and flags, checked once a text is read: the scanner takes a repeated line whatever their values are."""

import re
from collections import defaultdict

from tfcompkit.ir import queries
from tfcompkit.ir.arrays import where
from tfcompkit.ir.edits import P
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes, options, text
from tfcompkit.ir.hlo.rewrite import Rewrite
from tfcompkit.ir.views import Op

PLAIN = {"channel_id": text.WHOLE_NUMBER, **dict.fromkeys(opcodes.FLAGS, re.compile("true|false"))}


def with_plain_values(program: P) -> P:
    """A program that version 0.1.0 saved may have `channel_id="3"` or `is_host_transfer=1`. Those are respelled."""
    index = program.structure.lineage.indexed()
    changes = defaultdict[int, dict[str, str]](dict)
    for key, plain in PLAIN.items():
        if all(map(plain.fullmatch, index[key].texts)):
            continue
        for op in where(queries.has_attribute(program, key)).tolist():
            if not plain.fullmatch(written := hlo.texts(program, op)[key]):
                try:
                    changes[op] |= options.merged({}, {key: written.strip('"')})
                except InputError as error:
                    raise Op(program, op).error(error.message) from None
    if not changes:
        return program
    rewrite = Rewrite(program)
    for op, respelled in changes.items():
        rewrite.set_texts(op, {**hlo.texts(program, op), **respelled})
    return rewrite.finish()
