"""From the spelling of before July 2018 to the one with tokens."""

from tfcompkit.ir.errors import InputError
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.program import HloProgram, checked_hlo
from tfcompkit.ir.program import Program


def upgrade(program: Program) -> HloProgram:
    """Make a module of the landmark "before" one of "after": transfers get tokens, and a recv's data an element.

    >>> import tfcompkit as tk
    >>> old = tk.load('''ENTRY e {
    ...   t = token[] after-all()
    ...   r = (f32[], u32[]) recv(t), channel_id=1
    ...   ROOT d = f32[] recv-done(r), channel_id=1
    ... }''', landmark="before")
    >>> print(*tk.to_hlo(tk.upgrade(old)).splitlines()[4:7], sep="\\n")
      r = (f32[], u32[], token[]) recv(t), channel_id=1
      d = (f32[], token[]) recv-done(r), channel_id=1
      ROOT d_element = f32[] get-tuple-element(d), index=0
    """
    module = checked_hlo(program)
    if not hlo.is_old(module):
        raise InputError("this module already has tokens: expected one that was loaded with landmark='before'")
    return module.with_landmark("tokens", "after")
