"""What the Run view says of a run and of a search."""

from typing import Any

from tfcompkit.explain.why import counted, listed
from tfcompkit.systems.execution import gaps, verdicts
from tfcompkit.systems.execution.run import Run
from tfcompkit.systems.execution.search import Search
from tfcompkit.systems.execution.values import shown
from tfcompkit.view.inspector import entry, link, section

NOT_BEGUN = "Nothing has happened yet. Click a ready op to be the scheduler."


def values(now: Run) -> list[tuple[str, str]]:
    flying = [f"{event.op} of {now.devices[event.device]}: {shown(event.value)}" for event in now.in_flight]
    if len(flying) > 8:
        flying[8:] = [f"and {counted(len(flying) - 8, 'other')}"]
    found = [("In flight", "\n".join(flying))] if flying else []
    found += _loop_values(now)
    found += [(name, shown(value)) for name, value in list(now.state.items())[:12]]
    results = now.lines()[: len(now.devices) if now.program.dialect == "hlo" else bool(now.results)]
    if now.verdict == "runs" and results:
        found.append(("Result", "\n".join(results[:16])))
    return found


def _loop_values(now: Run) -> list[tuple[str, str]]:
    """The frame and the trip of the latest step, and the ops that are dead there."""
    events = now.events
    if now.verdict != "paused" or not events:
        return []
    last = events[-1]
    beside = [event for event in events if (event.frame, event.trips) == (last.frame, last.trips)]
    found = {
        "Frame": last.frame,
        "Trip": verdicts.trip_words(last.trips).removeprefix("trip "),
        "Dead": listed([event.op for event in beside if event.is_dead], 12),
    }
    return [(name, text) for name, text in found.items() if text]


def verdict(now: Run) -> dict[str, Any]:
    why = now.why()
    steps = [entry("Apply this remedy", act=["remedy"])] if now.remedy else []
    steps += [link(*step) for step in why.steps]
    steps += [link(hazard.message, hazard.op) for hazard in now.warnings]
    title = "Verdict"
    summary = why.summary
    if now.verdict == "paused":
        title = f"Step {len(now)}"
        last = [repr(event).partition(". ")[2] for event in now.events if event.step == len(now)]
        summary = "; ".join(last[:3]) + "." if last else NOT_BEGUN
    return section(title, summary[0].upper() + summary[1:], steps)


def outcomes(found: Search) -> dict[str, Any]:
    summary = found.summary.replace("it was interrupted", "its time here was up; tfcompkit.search goes on")
    sentences = [f"{summary[0].upper()}{summary[1:]}.", *gaps.advice(found.missing)]
    if found.missing.keys() & {"inputs", "variables"}:
        sentences.append("Here, type them under Inputs.")
    if found.missing.keys() & {"host", "ops"}:
        sentences.append("To use such options here, explore a run: tfcompkit.explore(tfcompkit.run(program, ...)).")
    links = [entry(line, act=["outcome", n]) for n, line in enumerate(found.lines(12))]
    return section("Search", " ".join(sentences), links)
