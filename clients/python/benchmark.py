"""What the pytest plugin costs. `bench` installs the wheel, and runs this in a new directory."""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

TESTS = 2000
IDLE_SERVICES = 4
SERVER = [sys.executable, "-u", "-m", "http.server", "--bind", "127.0.0.1", "8000"]
CONFIG = f"""
[services.web]
command = {json.dumps(SERVER)}
port = 8000
ready = "log:Serving HTTP"
"""
XPROCESS = f"""
import pytest
from xprocess import ProcessStarter

@pytest.fixture(scope="session")
def stack(xprocess):
    class Starter(ProcessStarter):
        pattern = "Serving HTTP"
        args = {SERVER!r}
    xprocess.ensure("web", Starter)
    yield
    xprocess.getinfo("web").terminate()
"""
NO_STACK = """
import pytest

@pytest.fixture(scope="session")
def stack():
    pass
"""
FIRST_TEST = """
import pathlib, socket, time

def test_first(stack):
    pathlib.Path("stamps").write_text(str(time.monotonic()))
    socket.create_connection(("127.0.0.1", 8000)).close()
"""
NO_SERVER_TEST = FIRST_TEST.rpartition("    socket.")[0]
MANY_TESTS = f"""
import time, pytest

@pytest.mark.parametrize("number", range({TESTS} + 1))
def test_passes(stack, number):
    if number % {TESTS} == 0:
        with open("stamps", "a") as stamps:
            print(time.monotonic(), file=stamps)
"""
IMPORT = """
import time, pytest
began = time.perf_counter()
import neo_harness.pytest_plugin
print(time.perf_counter() - began)
"""

Measure = Callable[[], float]


def project(name: str, plugin: str | None, test: str, **files: str) -> Callable[[], list[float]]:
    """Returns what runs pytest there, and gives the seconds from its spawn to each stamp."""
    directory = Path(name)
    directory.mkdir()
    files.update(test_it=test)
    for stem, text in files.items():
        (directory / f"{stem}.{'toml' if stem == 'smoke' else 'py'}").write_text(text)
    others = [f"-pno:{other}" for other in ("neo_harness", "xprocess") if other != plugin]

    def run() -> list[float]:
        stamps = directory / "stamps"
        stamps.unlink(missing_ok=True)
        argv, began = [sys.executable, "-m", "pytest", "-q", *others], time.monotonic()
        done = subprocess.run(argv, cwd=directory, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(done.stdout + done.stderr)
        return [float(stamp) - began for stamp in stamps.read_text().split()]

    return run


def first_test(run: Callable[[], list[float]]) -> Measure:
    return lambda: run()[0]


def each_test(run: Callable[[], list[float]]) -> Measure:
    def measure() -> float:
        first, last = run()
        return (last - first) / TESTS

    return measure


def import_time() -> float:
    return float(subprocess.check_output([sys.executable, "-c", IMPORT]))


def rows() -> dict[str, Measure]:
    idle = "".join(
        f"[services.idle{number}]\ncommand = 'echo up; exec sleep 600'\nready = 'log:up'\n"
        for number in range(IDLE_SERVICES)
    )
    return {
        "a passing test, without the plugin": each_test(
            project("many_plain", None, MANY_TESTS, conftest=NO_STACK)
        ),
        f"a passing test, with a stack of {IDLE_SERVICES + 1} services": each_test(
            project("many_ours", "neo_harness", MANY_TESTS, smoke=CONFIG + idle)
        ),
        "importing the plugin, after pytest": import_time,
        "to a first test with no server, without the plugin": first_test(
            project("plain", None, NO_SERVER_TEST, conftest=NO_STACK)
        ),
        "to a first test with no server, with the plugin": first_test(
            project("unused", "neo_harness", NO_SERVER_TEST, conftest=NO_STACK)
        ),
        "to a first test of `http.server`, with neo-harness": first_test(
            project("ours", "neo_harness", FIRST_TEST, smoke=CONFIG)
        ),
        "to a first test of `http.server`, with pytest-xprocess": first_test(
            project("theirs", "xprocess", FIRST_TEST, conftest=XPROCESS)
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    rounds, measures = parser.parse_args().rounds, rows()
    # In turns, so that a change in the machine's load falls on all. The first round fills caches.
    samples = [[1000 * measure() for measure in measures.values()] for _ in range(rounds + 1)][1:]
    print(f"| time, in ms | median of {rounds} | least |\n|---|--:|--:|")
    for name, times in zip(measures, zip(*samples, strict=True), strict=True):
        digits = 2 if min(times) < 10 else 0
        print(f"| {name} | {statistics.median(times):.{digits}f} | {min(times):.{digits}f} |")


if __name__ == "__main__":
    main()
