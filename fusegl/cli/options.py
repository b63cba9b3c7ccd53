"""The commands and their flags."""

import argparse
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from fusegl.cli import commands, serving
from fusegl.cli.devices import list_devices

_OPTION = re.compile(r"-(?![\d.]|inf$|nan$)")
_TARGET = "file.py:function, module:function or model.onnx"
_DEVICE = "where to run, such as egl:1; `fusegl devices` lists them"
_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}
_ARGS = """\
each ARG, which may be given as name=ARG, is one of:
  'float32[1024,768]'   a spec: an array's dtype and shape
  a.npy, weights.npz    an array, or a dict of arrays
  table.csv, table.txt  a table of numbers, as an array of (rows[, columns])
  photo.jpg, scan.tif   a picture, as an array of ([pages,] height, width[, bands])
  3, -0.5, True, same   a Python literal; a single word needs no quotes
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see `{self.prog} --help`)\n")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """`command` is the function to call with the result."""
    # The ARGs are what is left over, as argparse would take -1e-3 for a flag, and none after a flag.
    options, rest = _parser().parse_known_args(argv)
    options.args = [word for word in rest if word != "--"]
    if unknown := [word for word in options.args if _OPTION.match(word) or "target" not in options]:
        options.parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return options


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="fusegl", description="Run NumPy functions as fused OpenGL shaders.")
    parsers = parser.add_subparsers(required=True, metavar="command")

    devices = parsers.add_parser("devices", help="list the devices, and why any fails to open")
    devices.set_defaults(command=lambda _: list_devices(), parser=devices)

    inspect = _with_target(parsers, "inspect", "show what fuses, why the rest doesn't, and what costs speed")
    inspect.add_argument("-o", "--output", metavar="FILE", help="save the plan as .html, .txt, .json or .dot")
    inspect.add_argument("--glsl", action="store_true", help="print the shaders too")
    inspect.add_argument("--profile", action="store_true", help="run the plan, and time each kernel")
    inspect.set_defaults(command=commands.inspect)

    run = _with_target(parsers, "run", "run a function on arrays, tables and pictures")
    run.add_argument("-o", "--output", metavar="FILE", help="save as .npy, .npz, a table or a picture")
    run.add_argument("--check", action="store_true", help="compare with NumPy, or a model with onnxruntime")
    run.set_defaults(command=commands.run)

    export = _with_target(parsers, "export", "write a function for the browser", runs=False)
    export.add_argument(
        "-o", "--output", metavar="FILE", required=True, help="a module, .js, or a page, .html"
    )
    export.add_argument("--precision", type=int, choices=[32], help="compute float64 in 32 bits")
    export.add_argument("--flush-to-zero", action="store_true", help="let numbers below 1.2e-38 count as 0")
    export.set_defaults(command=commands.export)

    _add_serve(parsers)
    return parser


def _add_serve(parsers: Any) -> None:
    parser = parsers.add_parser(
        "serve",
        help="serve functions and models over HTTP",
        description="Serve functions and models over HTTP, in the Open Inference Protocol v2.",
        epilog="A SIZE is bytes, or ends in K, M or G. With FUSEGL_TOKEN set, requests need that token.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("targets", metavar="TARGET", nargs="+", help=_TARGET)
    add("--host", default="127.0.0.1", help="the address to listen on (%(default)s)")
    add("--port", type=_port, default=8000, help="0 picks a free one (%(default)s)")
    add("--device", help=_DEVICE)
    add("--require-gpu", action="store_true", help="refuse to start on a software renderer")
    add("--max-body", type=_size, default="64M", metavar="SIZE", help="of a request (%(default)s)")
    add("--max-queue", type=_count, default=64, metavar="N", help="requests that may wait (%(default)s)")
    add("--max-memory", type=_size, default="2G", metavar="SIZE", help="for one request's plan (%(default)s)")
    add("--timeout", type=_seconds, default=60, metavar="SECONDS", help="for a request's work (%(default)s)")
    add("--report", action="store_true", help="serve the models' reports, which quote their source")
    add("--no-token", action="store_true", help="serve other machines without FUSEGL_TOKEN")
    parser.set_defaults(command=serving.serve, parser=parser)


def _count(word: str) -> int:
    if not word.isdecimal():
        raise argparse.ArgumentTypeError(f"{word!r} is not a whole number, 0 or more")
    return int(word)


def _port(word: str) -> int:
    if (port := _count(word)) > 65535:
        raise argparse.ArgumentTypeError(f"{port} is more than 65535")
    return port


def _seconds(word: str) -> float:
    if not re.fullmatch(r"[0-9]{0,9}\.?[0-9]{1,9}", word) or not float(word):
        raise argparse.ArgumentTypeError(f"{word!r} is not a number of seconds above 0")
    return float(word)


def _size(word: str) -> int:
    parts = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?)([KMG]?)", word.upper())
    if not parts or not 1 <= (size := float(parts[1]) * _UNITS[parts[2]]) < 1 << 62:
        raise argparse.ArgumentTypeError(f"{word!r} is not a size such as 4096, 64M or 1.5G")
    return int(size)


def _with_target(parsers: Any, name: str, purpose: str, runs: bool = True) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = parsers.add_parser(
        name,
        help=purpose,
        description=f"{purpose.capitalize()}.",
        usage="%(prog)s TARGET [ARG ...] [options]",
        epilog=_ARGS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # an abbreviation would break with the next flag
    )
    parser.add_argument("target", metavar="TARGET", help=_TARGET)
    if runs:
        parser.add_argument("--device", help=_DEVICE)
    parser.set_defaults(parser=parser)
    return parser
