"""Tells the user's code, which is searched and rebound, from libraries, which are taken as they are."""

import argparse
import sys
import sysconfig
import threading
from abc import ABC
from collections.abc import Mapping
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, Generic, Protocol

_LIBRARY_FOLDERS = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_PLAIN_BASES = (
    object,
    ABC,
    Generic,
    Protocol,
    SimpleNamespace,
    argparse.Namespace,
    argparse.Namespace.__base__,
)


class Ownership:
    def __init__(self, package: str) -> None:
        self.package = package  # the user's own code, even if it is installed

    def is_library(self, namespace: Mapping[str, Any]) -> bool:
        package = namespace.get("__name__", "").partition(".")[0]
        if package in ("numpy", "fusegl", *sys.builtin_module_names):
            return True
        file = str(namespace.get("__file__"))
        return package != self.package and (file.startswith(_LIBRARY_FOLDERS) or "-packages" in file)

    def own_classes(self, value: Any) -> list[type]:
        classes = (value if isinstance(value, type) else type(value)).__mro__
        written = (each for each in classes if isinstance(vars(each).get("__module__"), str))  # not in C
        return [each for each in written if not self.is_library(attributes(sys.modules.get(each.__module__)))]

    def is_own_object(self, value: Any) -> bool:
        if isinstance(value, ModuleType):
            return not self.is_library(vars(value))
        return isinstance(value, SimpleNamespace | argparse.Namespace) or bool(self.own_classes(value))

    def is_own_function(self, function: FunctionType) -> bool:
        return not self.is_library(function.__globals__)

    def is_plain_class(self, kind: type) -> bool:
        """Whether all that it does is written in the user's Python."""
        own = self.own_classes(kind)
        return kind is not object and all(each in own or each in _PLAIN_BASES for each in kind.__mro__)


def attributes(value: Any) -> Mapping[str, Any]:
    """Its `__dict__`, read without running any of its code."""
    try:
        return (
            vars(value) if isinstance(value, threading.local) else object.__getattribute__(value, "__dict__")
        )
    except AttributeError:
        return {}
