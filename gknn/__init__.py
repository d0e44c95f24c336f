"""Exact k-nearest neighbours, fast, with the same bits on NumPy and CuPy."""

import ast
from importlib import import_module

__version__ = "0.1.0"

# __init__.pyi lists the public names. Each is imported on first use, so that `import gknn` loads
# neither NumPy nor scikit-learn.
with open(f"{__path__[0]}/__init__.pyi", encoding="utf-8") as _stub:
    _imports = [line for line in ast.parse(_stub.read()).body if isinstance(line, ast.ImportFrom)]
_HOMES = {alias.name: line.module for line in _imports for alias in line.names}  # None: a module
__all__ = [name for name, home in _HOMES.items() if home]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'gknn' has no attribute {name!r}")
    if _HOMES[name] is None:
        return import_module(f"gknn.{name}")
    globals()[name] = value = getattr(import_module(f"gknn.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return list(_HOMES)
