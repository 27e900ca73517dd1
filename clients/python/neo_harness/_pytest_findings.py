"""What a pytest process has learnt of its stacks, and how that reaches the process that reports."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Findings:
    failures: list[tuple[str | None, str]] = field(default_factory=list)
    """The service and the text of each failure that has no report yet."""
    notes: list[str] = field(default_factory=list)
    """For the terminal's summary."""
    has_verdict: bool = False
    """Whether a stack has had its final check."""

    def pack(self) -> dict[str, Any]:
        """As plain data, which xdist's workers and forked tests can send."""
        return vars(self)

    def add(self, packed: dict[str, Any] | None) -> None:
        if packed is not None:
            self.failures += packed["failures"]
            self.notes += packed["notes"]
            self.has_verdict |= packed["has_verdict"]
