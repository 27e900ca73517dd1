"""Copies of `os` and `subprocess` that no test can reach.

The plugin works while a test's fixtures are active, and those may have mocked `Popen`, or replaced
the file system as pyfakefs does.
"""

from __future__ import annotations

from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = ["os", "subprocess"]


def _copy(name: str) -> ModuleType:
    spec = find_spec(name)
    assert spec
    assert spec.loader
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    # pyfakefs knows a module by its name.
    module.__name__ = f"{__name__}.{name}"
    return module


if TYPE_CHECKING:
    import os
    import subprocess
else:
    os, subprocess = _copy("os"), _copy("subprocess")
    subprocess.os = os
