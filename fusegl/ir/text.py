"""The text form of nodes."""

from fusegl.ir.graph import Node


def type_text(node: Node) -> str:
    return f"{node.dtype}[{','.join(map(str, node.shape))}]"


def node_text(node: Node) -> str:
    """For example `%3 = add(%0, 1.5): float32[4,5]`. Constants are written in place."""
    args = [str(arg.attr) if arg.op == "const" else repr(arg) for arg in node.args]
    if node.ends_loop:
        args[1:] = (f"{carry} <- {value}" for carry, value in zip(args[3::2], args[4::2], strict=True))
    elif node.op == "slot":
        args.append(str(node.attr[0]))
    elif node.op in ("input", "const"):
        args.append(str(node.attr))
    elif node.op == "update":
        sides = (f"{side.start}:{side.stop}" + f":{side.step}" * (side.step > 1) for side in node.attr)
        args.append(f"[{', '.join(sides)}]")
    elif node.op in ("view", "index", "scatter"):
        args.append(str(list(node.attr) if node.op == "view" else node.attr))
    return f"{node!r} = {node.label}({', '.join(args)}): {type_text(node)}"
