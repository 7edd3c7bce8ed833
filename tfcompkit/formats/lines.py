"""The lines of a log or a pasted text: which are code, and what loggers, terminals and `print` have put on them."""

import re

HEADER = r"HloModule\s++[^\s,]++[^\S\n]*+(?:[,/\n]|$|.*\{)"
# The first line of a program, or of one of its outermost parts.
START = re.compile(
    rf"\s*+(?:{HEADER}|ENTRY\s|(?:builtin\.)?module\s*+(?:[{{@]|attributes\b)|func(?:\.func)?\s++(?:\w++\s++)?@"
    r'|"(?:builtin\.module|func\.func|module|func)"\(|[#!][\w$-]++\s*+=|saved_model_schema_version\s*+:'
    r"|(?:node|library|versions|debug_info|meta_info_def|graph_def|meta_graphs)\s*+:?\s*+[{<\[])"
)
# A line that belongs in the body of a program.
STATEMENT = re.compile(
    r'\s*+(?:%\S+ |"\w++\.[\w.]++"\(|(?:func\.)?return\s*+(?:$|[%}]|loc\()|tf_executor\.\w|ROOT |\w++\.[\w.]++ [%@]'
    r'|[\w.-]++ = \(*+\w++\[|(?:name|op|input|device|key) ?: ?["\'])'
)
# Any line of a program that can stand outside all brackets, if only because the program is damaged.
CODE = re.compile(
    rf"{START.pattern}|{STATEMENT.pattern}"
    r"|\s*+(?:[})]|>\s*+$|\{-#|#-\}|/\*|HloM\w++ [^\s,]++ *+(?:,|$)|version ?: ?\d++\s*+$"
    r'|\d++ ["{]|(?:File|Function)Names\s*+$|FileLocations\s*+$|StackFrames\s*+$'
    r"|[\w.-]++ *+(?:\([^{]*+)?\{.*=|[\w.-]++ \([\w.-]++: \(*+\w++\[|[\w.]++ (?:\w++ )?@[^\s(]++\("  # a head
    r"|\w++ *+:? *+[{<] *+\w++ *+(?::|[{<])"  # a message on one line
    r"|[-> ]*+tensor<|-> *+(?:\(|\w++\[)|, *+\w++=|loc\(|attributes *+\{|: *+\()"  # the rest of the line above
    r"|.*\{\s*+(?://.*+)?$"
)
AN_OP = re.compile(r'"\w++\.[\w.]++"\(|%\S++ = | = \S++ [\w-]++\(|\b(?:name|op|input): "')
START_IN_A_MESSAGE = re.compile(
    r"HloModule [^\s,]++(?:,| *$)|\bmodule (?:@\S++ )?(?:attributes )?\{|\bnode ?\{(?:$| ?name ?:)"
    r'|\bfunc\.func (?:\w++ )?@|\bENTRY .*\{$|#loc\d*+ = loc\(|"builtin\.module"\(\)'
    r"|\b(?:library|meta_info_def) \{$|\bsaved_model_schema_version: \d"
)
PYTHON_SAYS = re.compile(r"Traceback \(most recent call last\):|\S+\.py:\d++: \w*Warning: ")
# What Abseil, older TensorFlow and Python's logging put before a message. It is the same for all lines of one message.
LOG_PREFIX = re.compile(
    r"\s*+(?:[IWEF]\d{4} \d\d:\d\d:[\d.]++ ++(\d++ \S+?:\d++)\] ?"
    r"|\d{4}-\d\d-\d\d[ T][\d:.,]+: [IWEF] ((?:\d++ )?\S+?:\d++)\] ?"
    r"|\[?\d{4}-\d\d-\d\d[ T]\d\d:.{0,60}?\b(DEBUG|INFO|WARNING|ERROR)\b\]?(?::| -)? ?"
    r"|((?:DEBUG|INFO|WARNING|ERROR):(?:[\w.]++:)?))"
)
# A terminal's escape sequences, backspaces and bells, and a CI's time stamps.
DECORATION = re.compile(
    r"\x1b(?:\[[\d;?]*+[A-Za-z]|\][^\a\x1b\n]*+\a|\(B)|[\a\b\x0f]++|(?m:^)\d{4}-\d\d-\d\dT[\d:.]++Z "
)
# The earlier states of Keras's progress bar and of tqdm's, which a carriage return has had overwritten.
OVERWRITTEN = re.compile(r"(?m)^(?:(?: *+\d++/\w++ [^\r\n]*+|[^\r\n]{0,80}?\d%\|[^\r\n]*+| *+)\r)++")
NO_BREAK_SPACE = re.compile(r'("(?:[^"\\\n]++|\\.)*+")|\xa0')


class Lines:
    """`lines` are the text's without all that. `log_prefixes` has the log's prefix of each row that had one."""

    def __init__(self, text: str) -> None:
        text = NO_BREAK_SPACE.sub(lambda found: found[1] or " ", text) if "\xa0" in text else text
        text = DECORATION.sub("", text).replace("\r\n", "\n")
        self.lines = (OVERWRITTEN.sub("", text) if "\r" in text else text).split("\n")
        self.log_prefixes: dict[int, str] = {}
        self._drop_log_prefixes()
        self._drop_what_python_says()
        self._drop_shared_prefix()
        self._drop_words_before_a_start()

    def _drop_log_prefixes(self) -> None:
        for row, line in enumerate(self.lines):
            if prefix := LOG_PREFIX.match(line):
                self.log_prefixes[row] = prefix[prefix.lastindex or 0]
                inner = START_IN_A_MESSAGE.search(line, prefix.end())
                self.lines[row] = line[inner.start() if inner else prefix.end() :]

    def _drop_what_python_says(self) -> None:
        """A traceback or a warning, with the lines of source that it quotes."""
        for row in [row for row, line in enumerate(self.lines) if PYTHON_SAYS.match(line)]:
            self.log_prefixes[row] = "python"
            is_traceback = self.lines[row].startswith("Traceback")
            for later in range(row + 1, len(self.lines) if is_traceback else min(row + 2, len(self.lines))):
                line = self.lines[later]
                if not line.startswith("  ") or not (is_traceback or re.match(r"  [\w.]++\(|  return .*\)$", line)):
                    break
                self.lines[later] = ""

    def _drop_shared_prefix(self) -> None:
        """Of a mail, a test runner or a container: whatever stands before the start, wherever it stands again."""
        if any(map(START.match, self.lines)):
            return
        start = next(filter(None, map(START_IN_A_MESSAGE.search, self.lines)), None)
        before = start.string[: start.start()].rstrip() if start else ""
        if before and '"' not in before and len(before) < 200:
            prefix = re.compile("^" + r"\d+".join(map(re.escape, re.split(r"\d+", before))))
            self.lines = [prefix.sub("", line, count=1) for line in self.lines]

    def _drop_words_before_a_start(self) -> None:
        """As `print("HLO:", text)` leaves them. Spaces take their place, so that the columns stay."""
        for row, line in enumerate(self.lines):
            start = START_IN_A_MESSAGE.search(line)
            if start and not START.match(line):
                before = line[: start.start()]
                is_quoted = before.count('"') % 2 or before.lstrip().startswith(("//", "# "))
                is_code = CODE.match(before) or before.count("}") > before.count("{")
                if not is_quoted and not is_code and self._starts_here(row, line[start.start() :]):
                    self.lines[row] = " " * len(before) + line[start.start() :]

    def _starts_here(self, row: int, rest: str) -> bool:
        """As opposed to prose that speaks of a program."""
        if not rest.startswith("HloModule"):
            return "{" in rest or rest.rstrip().endswith(")") or rest.startswith("saved_model")
        below = next(filter(str.strip, self.lines[row + 1 : row + 5]), "")
        return bool(re.search(r", *\w+=", rest) or CODE.match(below)) and not below.lstrip().startswith("HloModule")
