"""Where a call's time goes."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from fusegl.report.units import count, duration

_MOST_LINES = 5


@dataclass(frozen=True)
class KernelTime:
    name: str
    seconds: float  # in one call of the function, over all its runs
    runs: int
    gb_per_s: float
    share: float  # of the time of all kernels, from 0 to 1
    why_on_host: str  # empty for a shader


@dataclass(frozen=True)
class LineTime:
    line: str
    seconds: float
    share: float


@dataclass(frozen=True, repr=False)
class Profile:
    """The kernels in running order, and the seconds that are spent apart from them."""

    kernels: list[KernelTime]
    upload: float
    download: float
    compile: float  # paid once: tracing, writing the shaders and the driver's work on them
    lines: list[LineTime]  # of the source, the costliest first
    call: float  # a warm one, in all
    plain: float  # a call of the undecorated function
    why_plain: str  # if calls with such arguments do without the plan

    @property
    def break_even(self) -> int | None:
        """The calls that repay the compile; None if none do."""
        return max(1, math.ceil(self.compile / (self.plain - self.call))) if self.call < self.plain else None

    def __repr__(self) -> str:
        return "\n\n".join(
            "\n".join(part) for part in (self._verdict(), self._lines(), self._table()) if part
        )

    def _verdict(self) -> list[str]:
        timing = (
            f"The plan takes {duration(self.call)}, and the plain function {duration(self.plain)}: "
            f"{self.plain / self.call:.2f} times the speed."
        )
        if self.why_plain:
            found = [f"Such calls run undecorated, and compile nothing. {self.why_plain}", timing]
            if self.break_even:
                found.append("As it has measured faster, try host_calls=False, which always runs a plan.")
            return found
        if self.break_even is None:
            return [timing, f"No number of calls repays the compile of {duration(self.compile)}."]
        return [
            timing,
            f"The compile of {duration(self.compile)} is repaid after {count(self.break_even, 'call')}.",
        ]

    def _lines(self) -> list[str]:
        return [
            f"{each.share:4.0%} {duration(each.seconds):>9}  {each.line}" for each in self.lines[:_MOST_LINES]
        ]

    def _table(self) -> list[str]:
        rows = [("kernel", "time", "share", "GB/s", "runs")]
        for each in self.kernels:
            name = " ".join(each.name.split()) + (" (host)" if each.why_on_host else "")
            rows.append(
                (name, duration(each.seconds), f"{each.share:.0%}", f"{each.gb_per_s:.2f}", f"{each.runs:,}")
            )
        apart = {
            "all kernels": sum(each.seconds for each in self.kernels),
            "transfer to the device": self.upload,
            "transfer back": self.download,
            "compile, once": self.compile,
        }
        rows += ((name, duration(seconds), "", "", "") for name, seconds in apart.items())
        first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]).rstrip() for row in rows]
        lines.insert(len(self.kernels) + 1, "")
        reasons = [f"{each.name}: {each.why_on_host}" for each in self.kernels if each.why_on_host]
        return [*lines, "", *reasons] if reasons else lines

    def _data(self) -> dict[str, Any]:
        return asdict(self) | {"break_even": self.break_even}
