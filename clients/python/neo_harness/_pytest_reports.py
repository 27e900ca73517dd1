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
# The attribute of a report that has what only JUnit shows.
OUTPUT_KEY = "neo_harness_output"


def add_sections(report: pytest.TestReport, stack: Stack, *, for_junit: bool) -> None:
    """The excerpts of `neo-harness run`, with the errors last."""
    try:
        excerpts = stack._excerpts()
        report.sections += [(it["title"], it["text"]) for it in excerpts]
        if for_junit:
            shown = {it["service"]: it["text"] for it in excerpts}
            logs = ((name, stack[name]._recent_log(MOST_BYTES)) for name in stack)
            rest = [(name, text) for name, text in logs if text and text != shown.get(name)]
            titled = [(f"{PREFIX}{name}, during the test", text) for name, text in rest]
            setattr(report, OUTPUT_KEY, titled)
    except Exception as error:  # The test's own failure matters more.
        report.sections.append((PREFIX + "logs", f"they cannot be read: {error}"))


@contextmanager
def sections_in_failure(report: pytest.TestReport) -> Iterator[None]:
    """JUnit takes a failure's text and none of its sections, and the terminal would show both."""
    # A file is read from its start, so there the errors come first.
    sections = [section for section in reversed(report.sections) if section[0].startswith(PREFIX)]
    sections += vars(report).pop(OUTPUT_KEY, [])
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
