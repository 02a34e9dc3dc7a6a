"""Public names that load on first use, so that a program pays only for the parts that it needs."""

import ast
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any


@cache
def _origins(module: str) -> dict[str, str]:
    loader: Any = sys.modules[module].__loader__
    blocks = [node for node in ast.parse(loader.get_source(module)).body if isinstance(node, ast.If)]
    imports = [node for block in blocks for node in block.body if isinstance(node, ast.ImportFrom)]
    return {alias.name: node.module or "" for node in imports for alias in node.names}


def on_first_use(module: str) -> Callable[[str], Any]:
    """A `__getattr__` for a module, which imports each name as that module's `if TYPE_CHECKING` block says."""

    def load(name: str) -> Any:
        if name.startswith("__") or name not in _origins(module):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(import_module(_origins(module)[name]), name)

    return load
