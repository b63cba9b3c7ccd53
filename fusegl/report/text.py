"""The text dump. It holds no time, address or folder, so two of them can be diffed."""

from collections.abc import Iterator

from fusegl.codegen.compilation import Compilation
from fusegl.fusion.group import Group, Region, Repeat
from fusegl.ir.text import node_text
from fusegl.report.model import Data
from fusegl.report.units import count, size


def text(plan: Compilation, data: Data, *, glsl: bool = True) -> str:
    kernels = dict(zip((kernel._group for kernel in plan.kernels), data["fused"]["nodes"], strict=True))
    sections = [
        _summary(data["graph"]),
        titled("What costs speed", _hints(data["graph"]["hints"])),
        titled("Kernels", list(_regions(plan._regions, kernels))[1:]),
        titled("Why the kernels are apart", _boundaries(data["fused"]["nodes"])),
        *(_sources(data["fused"]["nodes"]) if glsl else ()),
    ]
    return "\n".join("\n".join(section).rstrip("\n") + "\n" for section in sections if section)


def titled(title: str, lines: list[str]) -> list[str]:
    return [title, *(f"  {line}".rstrip() for line in lines)] if lines else []


def _summary(graph: Data) -> list[str]:
    fused, unfused = graph["fused_bytes"], graph["unfused_bytes"]
    saving = f" ({unfused / fused:.1f} times as much)" if unfused > fused > 0 else ""
    inputs = [f"{_value(each)} {each['name'] or '(constant)'}" for each in graph["inputs"]]
    rows = {
        "device": [graph["device"]],
        "shaders": [str(graph["shaders"])],
        "bytes moved": [f"{size(fused)} fused, {size(unfused)} unfused{saving}"],
        "peak memory": [size(graph["peak_bytes"])],
        "inputs": inputs or ["none"],
        "results": [f"%{each['id']}: {each['type']}" for each in graph["results"]] or ["none"],
    }
    title = f"Plan of {graph['name']}: {count(graph['ops'], 'op')} in {count(graph['kernels'], 'kernel')}"
    return titled(
        title,
        [f"{'' if i else name:13}{line}" for name, lines in rows.items() for i, line in enumerate(lines)],
    )


def _value(op: Data) -> str:
    return f"%{op['id']}: {op['dtype']}[{','.join(map(str, op['shape']))}]"


def line_text(line: Data) -> str:
    return f"{line['file']}:{line['number']}" + (f": {line['text']}" if line["text"] else "")


def _hints(hints: list[Data]) -> list[str]:
    lines = []
    for hint in hints:
        lines.append(f"- {hint['text']}")
        if hint["line"]:
            lines.append(f"    at {line_text(hint['line'])}")
    return lines


def _regions(regions: list[Region], kernels: dict[Group, Data]) -> Iterator[str]:
    for region in regions:
        yield ""
        if not isinstance(region, Repeat):
            yield from _kernel(kernels[region])
            continue
        if region.control in region.nexts:
            how = f"while {region.control!r}"
        else:
            how = f"{region.control or region.loop.trips!r} times"
        yield f"repeat {how}" + (f"  # {region.loop.line.brief}" if region.loop.line else "")
        yield from (f"  {node_text(carry)}, then {value!r}" for carry, value in region.nexts.items())
        yield from (f"  {line}" for line in _regions(region.body, kernels))
        yield from (f"  gives {final!r} from {carry!r}" for final, carry in region.finals.items())


def _kernel(kernel: Data) -> Iterator[str]:
    def listed(values: list[Data]) -> str:
        return ", ".join(f"%{each['id']}" for each in values) or "nothing"

    yield f"{kernel['id']} over {kernel['shape']}"
    reads, writes = listed(kernel["reads"]), listed(kernel["writes"])
    yield f"  reads {reads}; writes {writes}; moves {size(kernel['bytes'])}"
    line = None
    for op in kernel["ops"]:
        if op["line"] and op["line"] != line:
            line = op["line"]
            yield f"  # {line_text(line)}"
        yield f"  {op['text']}"


def _boundaries(kernels: list[Data]) -> list[str]:
    return [line for each in kernels for line in titled(each["id"], each["boundaries"])]


def _sources(kernels: list[Data]) -> Iterator[list[str]]:
    shown: dict[str, str] = {}
    for kernel in kernels:
        first = shown.setdefault(kernel["source"], kernel["id"])
        yield [
            f"GLSL of {kernel['id']}",
            kernel["source"] if first == kernel["id"] else f"as for {first}",
        ]
