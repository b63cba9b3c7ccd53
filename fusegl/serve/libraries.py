"""Tells installed code from the user's."""

import os
import site
import sysconfig

_FOLDERS = os.path.dirname(os.path.dirname(__file__)), sysconfig.get_path("stdlib")
_LIBRARIES = tuple(
    os.path.join(form(folder), "")
    for folder in (*_FOLDERS, *site.getsitepackages(), site.getusersitepackages())
    for form in (os.path.abspath, os.path.realpath)
)


def is_library(path: str) -> bool:
    return path.startswith(_LIBRARIES)
