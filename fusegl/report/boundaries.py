"""Why each kernel is not part of another, in plain words."""

from fusegl.codegen.compilation import Compilation, Kernel
from fusegl.fusion.group import RESULT, Group
from fusegl.ir.graph import Node
from fusegl.ir.text import type_text


def boundaries(plan: Compilation) -> dict[Kernel, list[str]]:
    readers: dict[Node, list[Kernel]] = {}
    for kernel in plan.kernels:
        for node in dict.fromkeys(kernel._group.inputs):
            readers.setdefault(node, []).append(kernel)
    found: dict[Kernel, list[str]] = {}
    for position, kernel in enumerate(plan.kernels):
        group, sentences = kernel._group, []
        for node, reason in group.writes.items():
            what, users = f"{node!r} ({node.label}, {type_text(node)})", readers.get(node, [])
            made = f" It is made at {node.line.brief}" if node.line else ""
            if reason != RESULT:
                for_whom = f" for {_listed(users)}" if users else ""
                sentences.append(f"{what} is stored{for_whom}, because {reason}.{made}")
            elif users:
                why = _apart(group, users[0], node)
                sentences.append(f"{what} is a result, and {users[0].name} reads it back, because {why}.")
        if not sentences and position + 1 < len(plan.kernels):
            following = plan.kernels[position + 1]
            sentences.append(
                f"It writes only results, and {following.name} is apart because {_apart(group, following)}."
            )
        found[kernel] = sentences
    return found


def _apart(group: Group, kernel: Kernel, shared: Node | None = None) -> str:
    other = kernel._group
    if group.within is not other.within:
        return "a loop starts or ends between them"
    if group.on_host or other.on_host:
        return "one of them is a host call"
    if group.serial or other.serial:
        return "one invocation runs a loop alone"
    if group.target or other.target:
        return "a change in place takes a kernel of its own"
    if group.shape != other.shape:
        return f"a kernel runs over one shape, and these are {list(group.shape)} and {list(other.shape)}"
    if group.lanes != other.lanes:
        return "a fragment shader's results must have one item size"
    if shared and other.reads.get(shared) != [other.own]:
        return "it needs other elements than its own"
    if group.part != other.part and (cut := group.cut or other.cut):
        return cut
    if group.iterates != other.iterates:
        return "a kernel that runs a loop has no reductions"
    return "one of them has to wait for a kernel that the other comes before"


def _listed(kernels: list[Kernel]) -> str:
    names = [kernel.name for kernel in kernels]
    return ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} other kernels"
