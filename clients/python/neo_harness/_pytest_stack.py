"""The one stack of a pytest process, and how xdist's workers reach their controller's."""

from __future__ import annotations

import os
import threading
from typing import Any

import pytest

from . import _pytest_settings as settings
from ._errors import HarnessError
from ._stack import Stack

# The controller's run, for workers that need it before they can be told anything.
RUN_VARIABLE = "NEO_HARNESS_PYTEST_RUN"
PID_VARIABLE = "NEO_HARNESS_PYTEST_PID"
XDIST_KEY = "neo_harness"


class SessionStack:
    """Started by the first that asks for it."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        # A controller's workers ask from several threads.
        self._lock = threading.Lock()
        self._starting: Stack | None = None
        self._replaced: dict[str, str | None] = {}
        self.live: Stack | None = None
        self.start_error: HarnessError | None = None
        self.is_controllers = False
        self._asked_by: int | None = None
        self._has_looked_for_live_run = False

    @property
    def is_this_processes(self) -> bool:
        """False if nobody has asked for it, or a parent did before it forked."""
        return self._asked_by == os.getpid()

    def get(self) -> Stack:
        with self._lock:
            if self.live is None and self.start_error is None:
                self._asked_by = os.getpid()
                try:
                    run = self._run_of_controller()
                    self.is_controllers = run is not None
                    self._starting = settings.new_stack(self._config, self._worker_options(run))
                    self.live = self._starting.start()
                    self.live.mark()
                except HarnessError as error:
                    self.start_error = error
                finally:
                    self._starting = None
            if self.live is None:
                assert self.start_error
                raise self.start_error
            return self.live

    def _run_for_workers(self) -> str | None:
        """The controller attaches to a live run for all of them, so that is refreshed once."""
        if settings.is_shared(self._config):
            return self.get().run
        with self._lock:
            if self.live is None and not self._has_looked_for_live_run:
                self._has_looked_for_live_run, self._asked_by = True, os.getpid()
                self._starting = settings.new_stack(self._config, ["--live-only"])
                try:
                    self.live = self._starting if self._starting._try_start() else None
                except HarnessError as error:
                    self.start_error = error
                finally:
                    self._starting = None
            if self.start_error is not None:
                raise self.start_error
            return self.live.run if self.live is not None and self.live.attached else None

    def cancel_start(self) -> None:
        starting = self._starting
        if starting is not None:
            starting._cancel_start()

    def take(self) -> Stack | None:
        """For the caller to stop."""
        self.cancel_start()
        with self._lock:
            stack, self.live = self.live, None
        return stack

    def export(self) -> None:
        self._set(self.get().env)

    def restore_variables(self) -> None:
        while self._replaced:
            name, value = self._replaced.popitem()
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    def prepare_for_workers(self) -> None:
        """A worker with a stack of its own must not inherit this one's variables."""
        self.restore_variables()
        self._set({PID_VARIABLE: str(os.getpid())})
        if self.live is not None:
            self._set({RUN_VARIABLE: self.live.run})

    def offer_to(self, node: Any) -> None:
        """Only workers collect tests, so only they know whether a stack is needed."""
        channel = node.workerinput[XDIST_KEY] = node.gateway.newchannel()

        def answer(_: object) -> None:
            try:
                channel.send((self._run_for_workers(), None))
            except Exception as error:  # The worker waits for an answer, whatever went wrong.
                channel.send((None, str(error)))

        channel.setcallback(answer)

    def _set(self, variables: dict[str, str]) -> None:
        self._replaced.update({name: os.environ.get(name) for name in variables})
        os.environ.update(variables)

    def _worker_options(self, run: str | None) -> list[str]:
        options = [] if run is None else [f"--run={run}"]
        # A worker outlives a killed controller by several seconds, and its stack need not.
        if os.environ.get(PID_VARIABLE) == str(os.getppid()):
            options.append(f"--owner-pid={os.getppid()}")
        return options

    def _run_of_controller(self) -> str | None:
        run = os.environ.pop(RUN_VARIABLE, None)
        # The controller runs no test, so its stack is free for one worker.
        is_first = os.environ.get("PYTEST_XDIST_WORKER") == "gw0"
        if run is not None and (is_first or settings.is_shared(self._config)):
            return run
        channel = getattr(self._config, "workerinput", {}).get(XDIST_KEY)
        if channel is None:
            return None
        channel.send(None)
        run, error = channel.receive()
        if error is not None:
            raise HarnessError(error)
        return None if run is None else str(run)
