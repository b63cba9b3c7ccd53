"""The commands and their flags."""

import argparse
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from fusegl.cli import commands
from fusegl.cli.devices import list_devices

_OPTION = re.compile(r"-(?![\d.]|inf$|nan$)")
_ARGS = """\
each ARG, which may be given as name=ARG, is one of:
  'float32[1024,768]'   a spec: an array's dtype and shape
  a.npy, weights.npz    an array, or a dict of arrays
  photo.jpg             a picture, as an array of (height, width[, channels])
  3, -0.5, True, same   a Python literal; a single word needs no quotes
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see `{self.prog} --help`)\n")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """`command` is the function to call with the result."""
    parser = _Parser(prog="fusegl", description="Run NumPy functions as fused OpenGL shaders.")
    parsers = parser.add_subparsers(required=True, metavar="command")

    devices = parsers.add_parser("devices", help="list the devices, and why any fails to open")
    devices.set_defaults(command=lambda _: list_devices(), parser=devices)

    inspect = _with_target(parsers, "inspect", "show what fuses, why the rest doesn't, and what costs speed")
    inspect.add_argument("-o", "--output", metavar="FILE", help="save the plan as .html, .txt, .json or .dot")
    inspect.add_argument("--glsl", action="store_true", help="print the shaders too")
    inspect.add_argument("--profile", action="store_true", help="run the plan, and time each kernel")
    inspect.set_defaults(command=commands.inspect)

    run = _with_target(parsers, "run", "run a function on arrays and pictures")
    run.add_argument("-o", "--output", metavar="FILE", help="save the results as .npy, .npz or a picture")
    run.add_argument("--check", action="store_true", help="compare results and speed with plain NumPy's")
    run.set_defaults(command=commands.run)

    # The ARGs are what is left over, as argparse would take -1e-3 for a flag, and none after a flag.
    options, rest = parser.parse_known_args(argv)
    options.args = [word for word in rest if word != "--"]
    if unknown := [word for word in options.args if _OPTION.match(word) or "target" not in options]:
        options.parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return options


def _with_target(parsers: Any, name: str, purpose: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = parsers.add_parser(
        name,
        help=purpose,
        description=f"{purpose.capitalize()}.",
        usage="%(prog)s TARGET [ARG ...] [options]",
        epilog=_ARGS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # an abbreviation would break with the next flag
    )
    parser.add_argument("target", metavar="TARGET", help="file.py:function, module:function or model.onnx")
    parser.add_argument("--device", help="where to run, such as egl:1; `fusegl devices` lists them")
    parser.set_defaults(parser=parser)
    return parser
