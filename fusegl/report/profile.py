"""Where a call's time goes."""

from dataclasses import asdict, dataclass
from typing import Any

from fusegl.report.units import duration


@dataclass(frozen=True)
class KernelTime:
    name: str
    seconds: float  # in one call of the function, over all its runs
    runs: int
    gb_per_s: float
    share: float  # of the time of all kernels, from 0 to 1


@dataclass(frozen=True, repr=False)
class Profile:
    """The kernels in running order, and the seconds that are spent apart from them."""

    kernels: list[KernelTime]
    upload: float
    download: float
    compile: float  # paid once: tracing, writing the shaders and the driver's work on them

    def __repr__(self) -> str:
        rows = [("kernel", "time", "share", "GB/s", "runs")]
        for each in self.kernels:
            name = " ".join(each.name.split())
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
        return "\n".join(lines)

    def _data(self) -> dict[str, Any]:
        return asdict(self)
