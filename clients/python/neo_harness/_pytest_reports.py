"""What the plugin adds to pytest's reports."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest

from ._stack import Stack

PREFIX = "neo-harness "
CASE_PREFIX = "neo-harness::"
# Of each service, for one test.
MOST_BYTES = 64 << 10


def add_sections(report: pytest.TestReport, stack: Stack) -> None:
    """One for each service that has written something since the test began."""
    for name in stack:
        try:
            text = stack[name]._excerpt(MOST_BYTES)
        except Exception as error:  # The test's own failure matters more.
            text = f"its log cannot be read: {error}"
        if text:
            report.sections.append((PREFIX + name, text))


@contextmanager
def sections_in_failure(report: pytest.TestReport) -> Iterator[None]:
    """JUnit takes a failure's text and none of its sections, and the terminal would show both."""
    sections = [section for section in report.sections if section[0].startswith(PREFIX)]
    failure: Any = report.longrepr
    has_sections = hasattr(failure, "addsection")
    for title, text in sections:
        if has_sections:
            failure.addsection(title, text)
        else:
            report.longrepr = f"{report.longrepr}\n--- {title} ---\n{text}"
    try:
        yield
    finally:
        report.longrepr = failure
        if has_sections and sections:
            del failure.sections[-len(sections) :]


def report_failure(session: pytest.Session, service: str | None, message: str) -> str:
    """Returns the id of a case of its own: in a test, `xfail` or a rerun could make it pass."""
    name = service or "stack"
    location = ("neo-harness", None, name)
    report = pytest.TestReport(CASE_PREFIX + name, location, {}, "failed", message, "teardown")
    session.testscollected += 1
    session.config.hook.pytest_runtest_logstart(nodeid=report.nodeid, location=location)
    session.config.hook.pytest_runtest_logreport(report=report)
    session.config.hook.pytest_runtest_logfinish(nodeid=report.nodeid, location=location)
    return report.nodeid


def forget_failures(config: pytest.Config, *, but: set[str]) -> None:
    """pytest drops a case from `--lf` once it has passed, and ours exist only when they fail."""
    cache = getattr(config, "cache", None)
    if cache is not None:
        failed = cache.get("cache/lastfailed", {})
        stale = {it for it in failed if it.startswith(CASE_PREFIX)} - but
        if stale:
            cache.set("cache/lastfailed", {it: failed[it] for it in failed if it not in stale})
