"""Finding the `neo-harness` command, and making short calls to it."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path
from subprocess import DEVNULL, run
from typing import Any

from ._errors import HarnessError, error_of

NAME = "neo-harness"


def find_command() -> str:
    """The wheel's own comes first: an editor runs pytest without the virtualenv on PATH."""
    packages = Path(__file__).absolute().parent.parent
    # Where `pip install --target` puts scripts, and where every other way does.
    places = [packages / "bin"]
    if packages.name in ("site-packages", "dist-packages"):
        places.append(packages.parent.parent.parent / "bin")
    found = shutil.which(NAME, path=os.pathsep.join(map(str, places))) or shutil.which(NAME)
    if found is None:
        raise HarnessError(
            f"the {NAME} command is neither beside {packages} nor on PATH; install the wheel again"
        )
    return str(Path(found).absolute())


class Run:
    """Calls commands on one run, whatever a test does to the environment or its directory."""

    def __init__(self, command: str, run_id: str, state_dir: str) -> None:
        self._command = command
        self._options = [f"--run={run_id}", f"--state-dir={state_dir}", "--json"]

    def call(self, verb: str, options: list[str], *operands: str) -> list[dict[str, Any]]:
        """Returns the documents that the command prints, or raises its failure."""
        __tracebackhide__ = True
        argv = [self._command, verb, *self._options, *options, "--", *operands]
        done = run(argv, stdin=DEVNULL, capture_output=True, cwd="/", check=False)
        documents = [json.loads(line) for line in done.stdout.split(b"\n")[:-1]]
        if done.returncode == 0:
            return documents
        if documents and documents[-1].get("errors"):
            raise error_of(documents[-1]["errors"])
        said = done.stderr.decode(errors="replace").strip()
        raise HarnessError(f"`{NAME} {verb}` ended with status {done.returncode}\n{said}".strip())
