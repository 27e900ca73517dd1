"""The command's failures, as exceptions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any


class HarnessError(Exception):
    """A failure of a service or of the harness. Its text is the whole explanation."""

    def __init__(
        self,
        message: str,
        *,
        kind: str = "setup",
        service: str | None = None,
        log_tail: Sequence[str] = (),
        logs: str | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        """Such as `died`, `not_ready`, `timeout` or `refused`."""
        self.service = service
        """The service that it is about, if any."""
        self.log_tail = list(log_tail)
        """The last lines of that service's log."""
        self.logs = logs
        """The directory in which the run's logs are kept, if the run is over."""


def error_of(errors: Sequence[Mapping[str, Any]], logs: str | None = None) -> HarnessError:
    """Has the text of all these errors, and the fields of the first."""
    first = errors[0]
    return HarnessError(
        "\n".join(error["message"] for error in errors),
        kind=first["kind"],
        service=first["service"],
        log_tail=first["logTail"],
        logs=logs,
    )
