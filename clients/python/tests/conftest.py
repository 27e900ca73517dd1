"""Each test gets a project with a smoke.toml, and must leave no process behind."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

SERVER = json.dumps([sys.executable, "-S", str(Path(__file__).with_name("server.py"))])
CONFIG = f"""
[env]
WEB_URL = "http://localhost:${{WEB_PORT}}"

[services.web]
command = {SERVER}
port = "auto"
ports = {{ admin = "auto" }}
ready = "log:listening"
live = "command:test ! -e broken"
live_timeout = "1s"

[services.extra]
command = {SERVER}
port = "auto"
autostart = false

[services.faulty]
command = "echo no database; exit 3"
port = "auto"
autostart = false

[services.count]
command = "echo run >>starts"
oneshot = true
"""
# For the tests that are run inside.
HELPERS = """
import os, time
from urllib.request import urlopen

def get(stack, path="/"):
    return urlopen(stack["web"].url + path, timeout=20).status

def crash(stack):
    get(stack, "/die")
    while True:
        try:
            stack.check()
        except Exception:
            return
        time.sleep(0.005)

def note(name, text):
    with open(name, "a") as file:
        print(text, file=file)
"""


def living() -> set[str]:
    """The processes of this PID namespace, without zombies."""
    return {it.name for it in Path("/proc").glob("[0-9]*") if os.access(it / "exe", os.F_OK)}


@pytest.fixture
def wait_until() -> Callable[[Callable[[], object]], None]:
    def wait(condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.01)

    return wait


@pytest.fixture
def leftovers() -> Callable[[], set[str]]:
    before = living()
    return lambda: living() - before


@pytest.fixture(autouse=True)
def project(
    pytester: pytest.Pytester, monkeypatch: pytest.MonkeyPatch, leftovers: Callable[[], set[str]]
) -> Iterator[Path]:
    monkeypatch.setenv("NEO_HARNESS_STATE_DIR", str(pytester.path / "state"))
    pytester.mkdir(".git")
    pytester.makefile(".toml", smoke=CONFIG)
    pytester.makepyfile(helpers=HELPERS)
    yield pytester.path
    assert not leftovers()
