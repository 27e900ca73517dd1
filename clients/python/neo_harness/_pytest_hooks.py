"""What the plugin does around each test, and at the session's end."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import suppress
from typing import Any

import pytest

from . import _pytest_reports as reports
from . import _pytest_settings as settings
from ._errors import HarnessError
from ._pytest_findings import Findings
from ._pytest_stack import XDIST_KEY, SessionStack
from ._stack import STARTED, Stack
from ._system import os

# The attribute of a report in which a forked test tells its parent of the stack.
FORK_KEY = "neo_harness_fork"


class Hooks:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self.stack = SessionStack(config)
        self._has_fixtures = False
        self._found = Findings()
        self._reported: set[str] = set()
        self._pid = os.getpid()
        self._session: pytest.Session | None = None
        self._has_test_failed = False
        config.add_cleanup(self._clean_up)

    def stack_for_test(self) -> Stack:
        try:
            return self.stack.get()
        except HarnessError as error:
            message = str(error)
        pytest.fail(message, pytrace=False)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        self._session, self._has_test_failed = item.session, False
        is_forked = self._config.getoption("forked", False) or item.get_closest_marker("forked")
        # A stack that the fork started would end with it.
        if is_forked and _asks_for_stack(item):
            with suppress(HarnessError):
                self.stack.get()
        yield

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        __tracebackhide__ = True
        if settings.only_lists(self._config):
            return
        self._has_fixtures = True
        if self.stack.live is not None:
            self.stack.live.mark()
            if self._stop_if_dead(item.session):
                pytest.skip(str(item.session.shouldfail))
        for marker in item.iter_markers("services"):
            for name in marker.args:
                service = self.stack_for_test()[name]
                # `start` would run a one-shot again, and refuse what is reused.
                if service._state() not in ("done", "reused"):
                    service.start()

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_teardown(self, nextitem: pytest.Item | None) -> None:
        self._has_fixtures = nextitem is not None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.failed:
            self._has_test_failed = True
            for stack in STARTED:
                stack._keeps_logs = True
        if self.stack.live is not None:
            if report.failed:
                for_junit = bool(self._config.getoption("xmlpath", None))
                reports.add_sections(report, self.stack.live, for_junit=for_junit)
            # Before the teardown, so that pytest makes that the session's too.
            if report.when == "call" or (report.when == "setup" and report.failed):
                self._stop_if_dead(item.session)
        if report.when == "teardown" and os.getpid() != self._pid:
            setattr(report, FORK_KEY, self._leave_fork(item.session))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, Any, None]:
        packed, reason_to_stop = vars(report).pop(FORK_KEY, (None, False))
        self._found.add(packed)
        if reason_to_stop and self._session is not None:
            self._session.shouldfail = reason_to_stop
        if report.failed and self._config.getoption("xmlpath", None) and not self._is_worker():
            with reports.sections_in_failure(report):
                yield
        else:
            yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, None]:
        outcome = yield
        self.stack.cancel_start()
        cause = outcome.excinfo and outcome.excinfo[0]
        # After Ctrl-C, a controller's workers are still tearing their fixtures down.
        # pytest and xdist each stop a session early with a subclass of their own.
        is_orderly = cause in (None, session.Failed) or KeyboardInterrupt in cause.__bases__
        # The verdict comes as early as it can, since JUnit is written as the session finishes.
        if is_orderly and not self._has_fixtures and not self._is_worker():
            self._stop(failed=bool(session.testsfailed or cause))
            self._report(session)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        has_passed = session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
        self._stop(failed=not has_passed)
        if has_passed:
            self._note_start_error()
        if self._is_worker():
            output = self._config.workeroutput  # type: ignore[attr-defined]
            output[XDIST_KEY] = self._found.pack()
            return
        if self._found.failures and has_passed:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        self._report(session)
        if self._found.has_verdict and not settings.only_lists(self._config):
            reports.forget_failures(self._config, but=self._reported)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for note in dict.fromkeys(self._found.notes):
            terminalreporter.write_line(f"neo-harness: {note}")

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self) -> None:
        self.stack.prepare_for_workers()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        self.stack.offer_to(node)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._found.add(getattr(node, "workeroutput", {}).pop(XDIST_KEY, None))

    def _is_worker(self) -> bool:
        return hasattr(self._config, "workerinput")

    def _leave_fork(self, session: pytest.Session) -> tuple[dict[str, Any], bool | str]:
        """A forked test exits after its last report, without the session's end."""
        self._found = Findings()
        if self.stack.is_this_processes:
            self._stop(failed=self._has_test_failed)
            if not self._has_test_failed:
                self._note_start_error()
        return self._found.pack(), session.shouldfail

    def _note_start_error(self) -> None:
        error = self.stack.start_error
        if error is not None:
            self._found.failures.append((error.service, str(error)))

    def _stop_if_dead(self, session: pytest.Session) -> bool:
        assert self.stack.live
        try:
            self.stack.live.check()
        except HarnessError as error:
            session.shouldfail = "neo-harness: " + str(error).partition("\n")[0]
            return True
        return False

    def _stop(self, *, failed: bool) -> None:
        stack = self.stack.take()
        if stack is None:
            return
        errors = stack._end(failed=failed)
        # The controller has the verdict of its own run.
        if not self.stack.is_controllers:
            self._found.has_verdict = True
            if stack.attached:
                used = f"used run {stack.run}, which was up already"
                self._found.notes += [used, *stack.refreshed]
            self._found.failures += [(error["service"], error["message"]) for error in errors]
            self._found.notes += [f"warning: {warning}" for warning in stack.warnings]
            if stack.logs is not None and (failed or errors):
                self._found.notes.append(f"the services' logs are in {stack.logs}")

    def _report(self, session: pytest.Session) -> None:
        # Workers that are attached to one run all tell of the same death.
        failures, self._found.failures = dict.fromkeys(self._found.failures), []
        for service, message in failures:
            self._reported.add(reports.report_failure(session, service, message))

    def _clean_up(self) -> None:
        self._stop(failed=True)
        self.stack.restore_variables()


def _asks_for_stack(item: pytest.Item) -> bool:
    """A project may have a `stack` fixture of its own."""
    fixtures = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
    modules = (definitions[-1].func.__module__ for definitions in fixtures.values())
    return bool(item.get_closest_marker("services")) or f"{__package__}.pytest_plugin" in modules
