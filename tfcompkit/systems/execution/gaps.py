"""What a run was not given, and how to give it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from tfcompkit.explain.why import listed
from tfcompkit.systems.execution.values import Skipped

Missing = dict[str, list[str | int]]
MOST_NAMED = 8
# For each option of a run: what is to be done for some names, and what stands for each name's value in the call.
ASKS = {
    "variables": ("give the variable{s} {names} a first value", "..."),
    "inputs": ("give the input{s} {names}", "..."),
    "host": ("give the host's data for {names}", "data"),
    "ops": ("say what {names} compute{verb}", "function"),
}


def by_option(gaps: Iterable[Skipped]) -> Missing:
    """The names to give, under their options. Under "unknown" is what no option can supply."""
    found: dict[str, set[str | int]] = {}
    for gap in gaps:
        found.setdefault(gap.option or "unknown", set()).add(gap.name if gap.option else gap.reason)
    return {option: sorted(found[option], key=str) for option in (*ASKS, "compute", "unknown") if option in found}


def advice(missing: Mapping[str, Sequence[str | int]]) -> Iterator[str]:
    for option, names in missing.items():
        if option == "unknown":
            yield from (f"No option supplies {reason}." for reason in names[:MOST_NAMED])
        elif option == "compute":
            yield "To learn more, compute every value, with compute='all'."
        else:
            ask, value = ASKS[option]
            is_one = len(names) == 1
            ask = ask.format(names=listed(names, MOST_NAMED), s="" if is_one else "s", verb="s" if is_one else "")
            entries = ", ".join(f"{name!r}: {value}" for name in names[:MOST_NAMED])
            yield f"To learn more, {ask}, with {option}={{{entries}}}."
