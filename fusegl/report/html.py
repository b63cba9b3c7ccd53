"""A plan as one page that needs nothing else."""

import json
from html import escape
from pathlib import Path
from string import Template

from fusegl.report.model import Data
from fusegl.report.view import view

_ASSETS = Path(__file__).with_name("assets")


def page(data: Data) -> str:
    # Without a "<", no text can end the script element or open a comment in it.
    plan = json.dumps(view(data), separators=(",", ":")).replace("<", "\\u003c")
    return Template(_asset("page.html")).substitute(
        title=_text(data["graph"]["name"]),
        style=_asset("page.css"),
        plan=plan,
        script="\n".join(map(_asset, ("elements.js", "drawing.js", "page.js"))),
    )


def embedded(data: Data) -> str:
    """For a notebook. The frame keeps the page's styles, ids and scripts to itself."""
    return (
        f'<iframe title="Plan of {_text(data["graph"]["name"])}" sandbox="allow-scripts" '
        f'style="width: 100%; height: 860px; border: 0" srcdoc="{escape(page(data))}"></iframe>'
    )


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


def _text(text: str) -> str:
    return escape(text).encode("ascii", "xmlcharrefreplace").decode()
