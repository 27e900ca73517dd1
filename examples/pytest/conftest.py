import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def stack() -> Iterator[dict[str, str]]:
    """The variables of a ready stack, which ends with pytest even if pytest is killed."""
    config = Path(__file__).with_name("smoke.toml")
    up = ["neo-harness", "up", "--json", "-c", str(config), "--owner-pid", str(os.getpid())]
    started = json.loads(subprocess.check_output(up))
    yield started["env"]
    # This fails if a service died while the tests ran.
    subprocess.check_call(["neo-harness", "down", "--run", started["run"]])
