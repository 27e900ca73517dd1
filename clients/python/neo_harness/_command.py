"""Finding the `neo-harness` command, and making short calls to it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from json import loads
from os import environ
from pathlib import Path
from typing import Any

from ._client import Client
from ._errors import HarnessError, error_of
from ._system import os, subprocess

NAME = "neo-harness"
PACKAGES = Path(__file__).absolute().parent.parent


def find_command() -> str:
    """The wheel's own comes first: an editor runs pytest without the virtualenv on PATH."""
    # Where `pip install --target` puts scripts, and where every other way does.
    places = [f"{PACKAGES}/bin"]
    if PACKAGES.name in ("site-packages", "dist-packages"):
        places.append(f"{PACKAGES.parent.parent.parent}/bin")
    for place in (*places, *environ.get("PATH", os.defpath).split(os.pathsep)):
        path = f"{place or '.'}/{NAME}"
        if os.access(path, os.X_OK) and not os.access(f"{path}/", os.F_OK):
            return path if path.startswith("/") else f"{os.getcwd()}/{path}"
    raise HarnessError(
        f"the {NAME} command is neither beside {PACKAGES} nor on PATH; install the wheel again"
    )


class Run:
    """Calls commands on one run, whatever a test does to the environment or its directory."""

    def __init__(self, command: str, run_id: str, state_dir: str) -> None:
        self._command = command
        self._options = [f"--run={run_id}", f"--state-dir={state_dir}"]

    def call(self, verb: str, options: list[str], *operands: str) -> list[dict[str, Any]]:
        """Returns the documents that the command prints, or raises its failure."""
        __tracebackhide__ = True
        argv = [self._command, verb, "--json", *self._options, *options, "--", *operands]
        done = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, cwd="/", check=False
        )
        documents = [loads(line) for line in done.stdout.split(b"\n")[:-1]]
        if done.returncode == 0:
            return documents
        if documents and documents[-1].get("errors"):
            raise error_of(documents[-1]["errors"])
        said = done.stderr.decode(errors="replace").strip()
        raise HarnessError(f"`{NAME} {verb}` ended with status {done.returncode}\n{said}".strip())

    @contextmanager
    def restoring(self, service: str) -> Iterator[None]:
        """If this process is killed or interrupted in the block, the service runs again."""
        __tracebackhide__ = True
        client = Client(self._command, [*self._options, "--quiet", f"--restore={service}"], "/")
        is_interrupted = True
        try:
            client.await_ready()
            if client.ended is not None:
                raise error_of(client.ended["errors"])
            yield
            is_interrupted = False
        except Exception:
            is_interrupted = False
            raise
        finally:
            client.end(failed=is_interrupted)
