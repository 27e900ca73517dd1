"""The services of one smoke.toml."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from types import TracebackType
from typing import Any
from weakref import WeakSet

from ._client import Client
from ._command import Run, find_command
from ._errors import HarnessError, error_of
from ._service import Service

# For the plugin: a fixture's `with Stack()` is not told that a test has failed.
STARTED: WeakSet[Stack] = WeakSet()


class Stack:
    """Uses the enclosing or live run of a config, or else starts one that ends with this process.

        with Stack() as stack:
            urlopen(stack["web"].url)

    Without `config`, it takes the nearest smoke.toml from `cwd` upwards. `options` are those of
    `neo-harness up`, such as `["--only", "api"]`. `isolate` gives it a private network, or denies
    it one, whatever the config says. Unless it is `quiet`, progress goes to stderr.
    """

    def __init__(
        self,
        config: str | os.PathLike[str] | None = None,
        *,
        cwd: str | os.PathLike[str] | None = None,
        options: Sequence[str] = (),
        isolate: bool | None = None,
        quiet: bool = True,
    ) -> None:
        self._options = list(options)
        if config is not None:
            self._options.append(f"--config={os.fspath(config)}")
        if isolate is not None:
            self._options.append("--isolate" if isolate else "--no-isolate")
        if quiet and not {"--quiet", "-q"}.intersection(options):
            self._options.append("--quiet")
        self._cwd = None if cwd is None else os.fspath(cwd)
        self._client: Client | None = None
        self._ready: Mapping[str, Any] | None = None
        self._services: dict[str, Service] = {}
        self._keeps_logs = False
        self.logs: str | None = None
        """After `stop`, the directory that has the logs, if they were kept."""
        self.warnings: list[str] = []
        """After `stop`, what was forced or left running."""

    def __repr__(self) -> str:
        return f"<Stack {', '.join(self._services) or 'not started'}>"

    @property
    def env(self) -> dict[str, str]:
        """The run's variables, such as `API_PORT`."""
        return dict(self._started()["env"])

    @property
    def run(self) -> str:
        """The run's id."""
        return str(self._started()["run"])

    @property
    def attached(self) -> bool:
        """Whether the run was live before, and so stays up after `stop`."""
        return bool(self._started()["attached"])

    @property
    def refreshed(self) -> list[str]:
        """A line for each stale service that `start` has brought up to date."""
        return list(self._started().get("refreshed", ()))

    def __getitem__(self, name: str) -> Service:
        __tracebackhide__ = True
        self._started()
        if name not in self._services:
            raise KeyError(f"no service is named {name}; there are: {', '.join(self._services)}")
        return self._services[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._services)

    def __enter__(self) -> Stack:
        __tracebackhide__ = True
        return self.start()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        __tracebackhide__ = True
        try:
            self.stop(failed=error is not None)
        except HarnessError:
            # A death explains the block's own error, but must not swallow Ctrl-C.
            if not isinstance(error, KeyboardInterrupt):
                raise

    def start(self) -> Stack:
        """Returns once every service is ready."""
        __tracebackhide__ = True
        if not self._try_start():
            raise HarnessError("the run ended before it was ready")
        return self

    def _try_start(self) -> bool:
        """False if the client has ended with no run and no error."""
        __tracebackhide__ = True
        if self._client is not None:
            raise HarnessError("this stack is started already", kind="refused")
        command = find_command()
        client = self._client = Client(command, self._options, self._cwd)
        try:
            client.await_ready()
        except BaseException:
            self._end(failed=True)
            raise
        if client.ready is None:
            self.stop(failed=True)
            return False
        run = Run(command, client.ready["run"], client.ready["env"]["NEO_HARNESS_STATE_DIR"])
        known = {service["name"]: service for service in client.ready["services"]}
        self._ready, self._services = client.ready, {it: Service(it, run, known) for it in known}
        self._keeps_logs = False
        STARTED.add(self)
        return True

    def stop(self, *, failed: bool = False) -> None:
        """Makes the final check, and stops what `start` started. `failed` keeps the logs.

        Raises `HarnessError` if a service has died or no longer serves.
        """
        __tracebackhide__ = True
        errors = self._end(failed=failed)
        if errors:
            raise error_of(errors, self.logs)

    def check(self) -> None:
        """Raises `HarnessError` if a service has died by now, or the run has ended."""
        __tracebackhide__ = True
        if self._client is not None:
            self._client.poll()
            errors = self._client.ended["errors"] if self._client.ended else self._client.deaths
            if errors:
                raise error_of(errors)

    def mark(self) -> None:
        """From now on, `wait_for_log` skips what the logs hold. Each test of pytest begins so."""
        for service in self._services.values():
            service._mark = service._log_size()

    def _excerpts(self) -> list[dict[str, Any]]:
        """What a test that began at the mark shows if it fails, with the errors last."""
        services = list(self._services.values())
        marks = [f"--excerpt={service.name}={service._mark}" for service in services]
        return list(services[0]._run.call("logs", marks)[0]["sections"]) if services else []

    def _started(self) -> Mapping[str, Any]:
        __tracebackhide__ = True
        if self._ready is None:
            raise HarnessError("the stack is not started; use `with`, or start()", kind="refused")
        return self._ready

    def _cancel_start(self) -> None:
        """For another thread than the one that waits in `start`."""
        client = self._client
        if client is not None:
            client.ask_to_end(failed=True)

    def _end(self, *, failed: bool) -> list[dict[str, Any]]:
        client, self._client = self._client, None
        if client is None:
            return []
        verdict = client.end(failed=failed or self._keeps_logs)
        self.logs, self.warnings = verdict["logs"], verdict["warnings"]
        return list(verdict["errors"])
