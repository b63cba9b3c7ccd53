"""Boolean masks."""

from typing import Any


def is_lazy(key: Any) -> bool:
    return False


def select(a: Any, key: Any) -> Any: ...
def assign(a: Any, key: Any, value: Any) -> bool:
    return False
