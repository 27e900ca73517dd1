"""What the plugin does around each test, and at the session's end."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest

from . import _pytest_reports as reports
from . import _pytest_settings as settings
from ._errors import HarnessError
from ._pytest_stack import XDIST_KEY, SessionStack
from ._stack import Stack


class Hooks:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self.stack = SessionStack(config)
        self._has_fixtures = False
        # The service and the text of each failure that has no report yet.
        self._failures: list[tuple[str | None, str]] = []
        self._notes: list[str] = []
        config.add_cleanup(self._clean_up)

    def stack_for_test(self) -> Stack:
        try:
            return self.stack.get()
        except HarnessError as error:
            message = str(error)
        pytest.fail(message, pytrace=False)

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        __tracebackhide__ = True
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
        if self.stack.live is not None:
            if report.failed:
                reports.add_sections(report, self.stack.live)
            # Before the teardown, so that pytest makes that the session's too.
            if report.when == "call" or (report.when == "setup" and report.failed):
                self._stop_if_dead(item.session)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, Any, None]:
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
        if self.stack.start_error is not None and has_passed:
            self._failures.append((self.stack.start_error.service, str(self.stack.start_error)))
        if self._is_worker():
            output = self._config.workeroutput  # type: ignore[attr-defined]
            output[XDIST_KEY] = (self._failures, self._notes)
            return
        if self._failures and has_passed:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        self._report(session)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for note in dict.fromkeys(self._notes):
            terminalreporter.write_line(f"neo-harness: {note}")

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self) -> None:
        self.stack.prepare_for_workers()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if settings.is_shared(self._config):
            self.stack.offer_to(node)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        failures, notes = getattr(node, "workeroutput", {}).pop(XDIST_KEY, ([], []))
        self._failures += failures
        self._notes += notes

    def _is_worker(self) -> bool:
        return hasattr(self._config, "workerinput")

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
            self._failures += [(error["service"], error["message"]) for error in errors]
            self._notes += [f"warning: {warning}" for warning in stack.warnings]
            if stack.logs is not None and (failed or errors):
                self._notes.append(f"the services' logs are in {stack.logs}")

    def _report(self, session: pytest.Session) -> None:
        # Workers that are attached to one run all tell of the same death.
        failures, self._failures = dict.fromkeys(self._failures), []
        for service, message in failures:
            reports.report_failure(session, service, message)

    def _clean_up(self) -> None:
        self._stop(failed=True)
        self.stack.restore_variables()
