"""The long-lived `neo-harness client` process that holds a stack."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from json import loads
from typing import Any

from ._system import os, subprocess


class Client:
    """Reads its lines only when asked to, so it needs no thread."""

    def __init__(self, command: str, options: Sequence[str], cwd: str | None) -> None:
        argv = [command, "client", f"--owner-pid={os.getpid()}", *options]
        # In a session of its own, so that the stack outlasts Ctrl-C until fixtures are torn down.
        self._process = subprocess.Popen(
            argv,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            cwd=cwd,
            start_new_session=True,
        )
        assert self._process.stdin
        assert self._process.stdout
        self._stdin, self._stdout = self._process.stdin, self._process.stdout
        self._unfinished = b""
        self.ready: dict[str, Any] | None = None
        self.deaths: list[dict[str, Any]] = []
        self.ended: dict[str, Any] | None = None

    def await_ready(self) -> None:
        while self.ready is None and self.ended is None:
            self._read()
        os.set_blocking(self._stdout.fileno(), False)

    def poll(self) -> None:
        while self.ended is None and self._read():
            pass

    def ask_to_end(self, *, failed: bool) -> None:
        with suppress(BrokenPipeError, ValueError):
            self._stdin.write(b"failed\n" if failed else b"passed\n")

    def end(self, *, failed: bool) -> dict[str, Any]:
        """Returns the verdict, once all that the client started is gone."""
        self.ask_to_end(failed=failed)
        while self.ended is None:
            os.set_blocking(self._stdout.fileno(), True)
            self._read()
        self._stdin.close()
        self._stdout.close()
        self._process.wait()
        return self.ended

    def _read(self) -> bool:
        """False if there is nothing to read yet."""
        try:
            chunk = os.read(self._stdout.fileno(), 1 << 16)
        except BlockingIOError:
            return False
        if not chunk:
            self.ended = self._lost()
        *lines, self._unfinished = (self._unfinished + chunk).split(b"\n")
        for event in map(loads, lines):
            if event["event"] == "ready":
                self.ready = event
            elif event["event"] == "died":
                self.deaths.append(event["error"])
            elif event["event"] == "ended":
                self.ended = event
        return True

    def _lost(self) -> dict[str, Any]:
        message = f"`neo-harness client` ended with status {self._process.wait()} and no verdict"
        error: dict[str, Any] = {
            "service": None,
            "kind": "setup",
            "message": message,
            "logTail": [],
        }
        return {"errors": [*self.deaths, error], "warnings": [], "logs": None}
