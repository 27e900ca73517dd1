"""One service of a stack."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ._command import Run
from ._errors import HarnessError
from ._system import os

INLINE_FLAGS = {re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.VERBOSE: "x"}


class Service:
    """Each method returns when the thing is done, and else raises `HarnessError`."""

    def __init__(self, name: str, run: Run, known: dict[str, Mapping[str, Any]]) -> None:
        self.name = name
        self._run = run
        # Shared by the stack's services, since starting one can start others.
        self._known = known
        self._log = known[name]["log"]
        self._mark = 0

    def __repr__(self) -> str:
        return f"<Service {self.name}>"

    @property
    def port(self) -> int:
        """Its `port`, or else the one that its probe has found."""
        return int(self._address("port"))

    @property
    def url(self) -> str:
        """Such as `http://localhost:21231`, with no slash at the end."""
        return str(self._address("url"))

    @property
    def ports(self) -> dict[str, int]:
        """Its other ports, by label."""
        return dict(self._known[self.name]["ports"])

    def start(self) -> None:
        """Starts what it needs and then itself, and returns when it is ready."""
        __tracebackhide__ = True
        self._control("start")

    def stop(self, *, kill: bool = False) -> None:
        """Returns when all of it is gone. `kill` is a crash: SIGKILL comes first."""
        __tracebackhide__ = True
        self._control("stop", kill=kill)

    def restart(self, *, kill: bool = False) -> None:
        """Stops it, and starts it again on the same ports."""
        __tracebackhide__ = True
        self._control("restart", kill=kill)

    def reset(self, *, keep_dependents: bool = False) -> None:
        """Puts its seeded data back, and restarts the running services that come after it."""
        __tracebackhide__ = True
        # All of a session's tests get the same data, whatever is edited meanwhile.
        self._control("reset", keep_dependents=keep_dependents, stale_ok=True)

    def pause(self) -> None:
        """Freezes it, as in a hang."""
        __tracebackhide__ = True
        self._control("pause")

    def resume(self) -> None:
        """Lets it run again after `pause`."""
        __tracebackhide__ = True
        self._control("resume")

    def signal(self, signal: int | str) -> None:
        """Signals its program alone. Takes `signal.SIGHUP`, `"SIGHUP"` or `"hup"`."""
        __tracebackhide__ = True
        self._control("signal", signal if isinstance(signal, str) else str(int(signal)))

    @contextmanager
    def stopped(self, *, kill: bool = False) -> Iterator[Service]:
        """It is down inside the block, and ready again after it."""
        __tracebackhide__ = True
        with self._run.restoring(self.name):
            self.stop(kill=kill)
            try:
                yield self
            finally:
                self.start()

    @contextmanager
    def paused(self) -> Iterator[Service]:
        """It hangs inside the block."""
        __tracebackhide__ = True
        with self._run.restoring(self.name):
            self.pause()
            try:
                yield self
            finally:
                self.resume()

    def log(self, *, since_mark: bool = False) -> str:
        """All that it has written, or only what came since the test began, as plain text."""
        __tracebackhide__ = True
        return "".join(f"{line}\n" for line in self._lines(self._mark if since_mark else 0))

    def wait_for_log(
        self, pattern: str | re.Pattern[str], timeout: float = 30, *, since_mark: bool = True
    ) -> str:
        """Returns the first line of its current start, since the test began, that matches."""
        __tracebackhide__ = True
        if not isinstance(pattern, str):
            flags = "".join(name for flag, name in INLINE_FLAGS.items() if pattern.flags & flag)
            pattern = f"(?{flags}){pattern.pattern}" if flags else pattern.pattern
        options = [
            f"--until={pattern}",
            f"--timeout={math.ceil(timeout * 1000)}ms",
            f"--offset={self._mark if since_mark else 0}",
        ]
        return str(self._run.call("logs", options, self.name)[0]["line"])

    def _address(self, key: str) -> Any:
        __tracebackhide__ = True
        value = self._known[self.name][key]
        if value is None:
            message = f'{self.name} has no port; give it one with port = "auto"'
            raise HarnessError(message, kind="refused", service=self.name)
        return value

    def _control(self, verb: str, *operands: str, **flags: bool) -> None:
        __tracebackhide__ = True
        options = ["--" + name.replace("_", "-") for name, is_on in flags.items() if is_on]
        (done,) = self._run.call(verb, options, self.name, *operands)
        self._known.update({service["name"]: service for service in done["services"]})

    def _state(self) -> str:
        """As of the stack's last request."""
        return str(self._known[self.name]["state"])

    def _log_size(self) -> int:
        try:
            return os.stat(self._log).st_size
        except OSError:
            return 0

    def _lines(self, offset: int) -> list[str]:
        __tracebackhide__ = True
        return [line["line"] for line in self._run.call("logs", [f"--offset={offset}"], self.name)]

    def _recent_log(self, most_bytes: int) -> str:
        """What it has written since the mark. Of more than `most_bytes`, the end."""
        offset = max(self._mark, self._log_size() - most_bytes)
        lines = self._lines(offset)
        if offset > self._mark:
            lines.insert(0, f"… {offset - self._mark} earlier bytes are only in the log")
        return "\n".join(lines)
