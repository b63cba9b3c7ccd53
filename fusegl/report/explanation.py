"""One call as plain data, and as text: its breaks, and the data of each plan that ran."""

from collections.abc import Iterable

from fusegl.report.model import Data
from fusegl.report.text import line_text, titled
from fusegl.report.units import count

VERSION = 1


def model(name: str, breaks: list[Data], plans: list[Data], note: str) -> Data:
    return {"version": VERSION, "name": name, "note": note, "breaks": breaks, "plans": plans}


def summary(breaks: int, plans: int) -> str:
    return f"{count(breaks, 'break')}, {count(plans, 'plan')}" if breaks else "one whole plan, with no breaks"


def title(data: Data) -> str:
    return f"Call of {data['name']}: {summary(len(data['breaks']), len(data['plans']))}"


def break_rows(each: Data) -> list[str]:
    """Where it is, why, and what would remove it."""
    location = line_text(each["line"]) if each["line"] else "the whole call"
    times = f"  ({each['count']:,} times)" if each["count"] > 1 else ""
    rows = [location + times, each["reason"]]
    if each["remedy"]:
        rows.append(f"To remove it: {each['remedy']}")
    return rows


def text(data: Data, plans: Iterable[str]) -> str:
    """`plans` are their dumps."""
    breaks = []
    for location, *words in map(break_rows, data["breaks"]):
        breaks += [f"- {location}", *(f"    {row}" for row in words)]
    sections = [[title(data)], [data["note"]], titled("Breaks", breaks)]
    return "\n".join([*("\n".join(section) + "\n" for section in sections if any(section)), *plans])
