"""FUSEGL_DUMP: a folder in which to save every plan."""

import itertools
import logging
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


def dump(name: str, save: Callable[[Path], None]) -> None:
    """A program must not fail for the sake of its report, so a failure is only logged."""
    if not (folder := os.environ.get("FUSEGL_DUMP")):
        return
    stem = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")[:60] or "function"
    try:
        os.makedirs(folder, exist_ok=True)
        path = _claimed(Path(folder), stem)
        for suffix in (".txt", ".json", ".html"):
            save(path.with_suffix(suffix))
    except OSError as error:
        logging.getLogger("fusegl").warning("FUSEGL_DUMP: the plan of %s could not be saved: %s", name, error)


def _claimed(folder: Path, stem: str) -> Path:
    """A name that no earlier plan, thread or process has."""
    for number in itertools.count(1):
        path = folder / f"{stem}-{number}.txt"
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            break
    return path
