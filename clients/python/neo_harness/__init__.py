"""Start a smoke.toml's services from Python, control them, and leave nothing behind."""

from ._errors import HarnessError
from ._service import Service
from ._stack import Stack

__all__ = ["HarnessError", "Service", "Stack"]
