"""However the runner ends, nothing is left."""

import os
import signal
import subprocess
import sys

import pytest

RUNNERS = pytest.mark.parametrize(
    "arguments", [[], ["-n2"], ["-n2", "-o", "neo_harness_scope=shared"]], ids=" ".join
)
HANGS = """
    import pytest
    from helpers import *
    @pytest.fixture(scope="session")
    def uses_it_last(stack):
        yield
        note("teardown", get(stack))
    def test_hangs(uses_it_last):
        note("began", "")
        time.sleep(300)
"""


def spawn(arguments):
    # As a terminal's job: a group of its own, with SIGINT not ignored.
    return subprocess.Popen(
        [sys.executable, "-m", "pytest", *arguments],
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


@RUNNERS
def test_ctrl_c_leaves_nothing(pytester, project, wait_until, leftovers, arguments):
    pytester.makepyfile(HANGS)
    runner = spawn(arguments)
    wait_until((project / "began").exists)
    os.killpg(runner.pid, signal.SIGINT)
    assert runner.wait(60) == pytest.ExitCode.INTERRUPTED
    assert not leftovers()
    assert (project / "teardown").read_text() == "200\n"


@RUNNERS
def test_ctrl_c_cancels_a_start(pytester, project, wait_until, leftovers, arguments):
    pytester.makefile(".toml", smoke="[services.a]\ncommand = ': >began; sleep 300'\nport = 'auto'")
    pytester.makepyfile("def test_it(stack): pass")
    runner = spawn(arguments)
    wait_until((project / "began").exists)
    os.killpg(runner.pid, signal.SIGINT)
    assert runner.wait(60) == pytest.ExitCode.INTERRUPTED
    assert not leftovers()


@RUNNERS
def test_sigkill_leaves_nothing(pytester, project, wait_until, leftovers, arguments):
    pytester.makepyfile(HANGS)
    runner = spawn(arguments)
    wait_until((project / "began").exists)
    runner.kill()
    runner.wait()
    wait_until(lambda: list(project.glob("state/logs-*")))
    assert not (project / "teardown").exists(), "the stack waited for the worker's end"
    wait_until(lambda: not leftovers())


def test_a_fork_that_outlives_the_runner_does_not_keep_the_stack(pytester, wait_until, leftovers):
    pytester.makepyfile("""
        from helpers import *
        def test_forks(stack):
            if os.fork():
                os.kill(os.getpid(), 9)
            while not os.path.exists("done"):
                time.sleep(0.01)
            os._exit(0)
    """)
    assert spawn([]).wait(60) == -signal.SIGKILL
    wait_until(lambda: len(leftovers()) == 1)
    pytester.makefile("", done="")
    wait_until(lambda: not leftovers())
