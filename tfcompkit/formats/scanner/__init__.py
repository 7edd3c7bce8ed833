"""What lets a reader's grammar read each kind of line once, however often a dump repeats it.

`holes` finds what varies from line to line, `patterns` numbers the lines by all the rest, and `repeats` adds the op of
a line whose pattern the grammar has read before. Any other line, and so every fault, is left to the grammar.
"""
