"""The plugin, in a pytest of its own."""

import json
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from neo_harness._command import find_command


def test_a_failed_test_shows_what_each_service_wrote_meanwhile(pytester):
    pytester.makepyfile("""
        from helpers import *
        def test_passes(stack):
            get(stack, "/earlier")
            stack["web"].wait_for_log("earlier")
        def test_fails(stack):
            assert get(stack, "/late") == 500
        def test_floods(stack):
            assert get(stack, "/flood") == 500
    """)
    result = pytester.runpytest_subprocess("--junit-xml=junit.xml")
    result.assert_outcomes(passed=1, failed=2)
    result.stdout.fnmatch_lines(
        ["*- neo-harness web -*", "served /late", "an error after the answer"], consecutive=True
    )
    result.stdout.fnmatch_lines(["noise", "the flood is over"])
    flood = ElementTree.parse("junit.xml").find(".//*[@name='test_floods']/failure").text
    assert re.search(r"earlier bytes are only in the log\n.*\n(noise\n){1000}", flood)
    output = result.stdout.str()
    assert (output.count("served /late"), output.count("neo-harness count")) == (1, 0)
    assert "served /earlier" not in output
    failure = ElementTree.parse("junit.xml").find(".//*[@name='test_fails']/failure")
    assert re.search(r"neo-harness web -+\nserved /late\nan error", failure.text)
    kept = re.search("logs are in (.*)", output)[1]
    assert "/earlier" in Path(kept, "web.log").read_text()


def test_one_error_among_healthy_lines_comes_last_and_ten_services_share_a_few(pytester, project):
    web = re.search(r"command = .*\nport = .*", (project / "smoke.toml").read_text())[0]
    names = ["worker", *(f"s{index}" for index in range(10))]
    pytester.makefile(".toml", smoke="".join(f"[services.{name}]\n{web}\n" for name in names))
    pytester.makepyfile("""
        from urllib.request import urlopen
        def test_fails(stack):
            for name in stack:
                urlopen(stack[name].url + ("/jobs/bad" if name == "worker" else "/jobs"))
            assert False
        def test_fails_later(stack): assert False
    """)
    lines = pytester.runpytest_subprocess().outlines
    titles = ["services without errors", "neo-harness worker", "_ test_fails_later", "before the"]
    healthy, worker, later, before = (
        next(at for at, line in enumerate(lines) if title in line) for title in titles
    )
    assert 10 < worker - healthy <= 20
    assert later - worker < 10
    assert lines[worker + 1] == "KeyError: 'price'"
    assert lines[before + 1] == "worker | KeyError: 'price'"


def test_a_death_stops_the_session_and_no_xfail_hides_it(pytester):
    pytester.makepyfile("""
        import pytest
        from helpers import *
        @pytest.mark.xfail
        def test_kills(stack):
            crash(stack)
            assert False
        def test_never_runs():
            pass
    """)
    result = pytester.runpytest_subprocess("--junit-xml=junit.xml")
    result.assert_outcomes(xfailed=1, errors=1)
    assert result.ret == 1
    result.stdout.fnmatch_lines(["web exited with status 3*", "*web | out of luck"])
    assert "out of luck" in ElementTree.parse("junit.xml").find(".//*[@name='web']/error").text


def test_the_final_check_fails_a_session_whose_tests_all_passed(pytester):
    pytester.makepyfile("def test_breaks(neo_harness_stack): open('broken', 'w').close()")
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=1, errors=1)
    assert result.ret == 1
    result.stdout.fnmatch_lines(["web no longer serves*"])


def test_the_marker_starts_services_and_a_pass_keeps_nothing(pytester, project):
    pytester.makepyfile("""
        import os, pytest
        from urllib.request import urlopen
        @pytest.mark.skip
        @pytest.mark.services("faulty")
        def test_skipped():
            pass
        @pytest.mark.services("extra", "count")
        def test_extra(stack):
            assert urlopen(stack["extra"].url).status == 200
            assert stack["extra"].wait_for_log("listening")
            assert "WEB_PORT" not in os.environ
    """)
    result = pytester.runpytest_subprocess("--strict-markers", "-Werror")
    result.assert_outcomes(passed=1, skipped=1)
    assert (project / "starts").read_text() == "run\n"
    assert not list(project.glob("state/*-*"))


def test_a_projects_own_fixture_wins_and_nothing_starts(pytester, project):
    pytester.makeconftest("import pytest\n@pytest.fixture\ndef stack(): return []")
    pytester.makepyfile("def test_own(stack): assert stack == []")
    pytester.runpytest_subprocess().assert_outcomes(passed=1)
    assert not (project / "state").exists()


def test_a_failed_start_is_explained_and_never_passes(pytester):
    pytester.makeini("[pytest]\nneo_harness_options = --only faulty")
    pytester.makepyfile("import pytest\n@pytest.mark.xfail\ndef test_it(stack): pass")
    result = pytester.runpytest_subprocess()
    assert result.ret == 1
    result.stdout.fnmatch_lines(["faulty exited with status 3*", "*faulty | no database"])


def test_variables_are_exported_before_conftest_and_the_stack_outlasts_fixtures(pytester, project):
    (project / "smoke.toml").rename(project / "other.toml")
    pytester.makeini("[pytest]\nneo_harness_env = true\nneo_harness_config = other.toml")
    pytester.makeconftest("""
        import os, pytest
        from urllib.request import urlopen
        URL = os.environ["WEB_URL"]
        @pytest.fixture(scope="session", autouse=True)
        def uses_it_last():
            yield
            urlopen(URL)
    """)
    pytester.makepyfile("def test_it(): pass")
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


def test_the_config_is_found_from_the_tests_path(pytester, project):
    for name in ("a", "b"):
        pytester.mkdir(name)
        (project / name / "smoke.toml").write_text(f"[services.{name}]\ncommand = 'sleep 100'")
        (project / name / f"test_{name}.py").write_text(f"def test_it(stack): stack['{name}']")
    pytester.runpytest_subprocess("b/test_b.py::test_it").assert_outcomes(passed=1)
    pytester.runpytest_subprocess("a", "b").stdout.fnmatch_lines(["*have several configs*"])


def test_a_bad_option_is_named(pytester):
    result = pytester.runpytest_subprocess("-o", "neo_harness_scope=session")
    assert result.ret == 4
    result.stderr.fnmatch_lines(["*neo_harness_scope is 'session'*"])


def test_mocks_of_the_standard_library_leave_the_report_whole(pytester):
    pytester.makepyfile("""
        import pytest
        from unittest import mock
        from helpers import *
        @pytest.fixture
        def mocks():
            with mock.patch("subprocess.Popen") as popen, mock.patch("os.read", return_value=b""):
                yield
            popen.assert_not_called()
        def test_fails(stack, mocks): assert get(stack, "/during") == 500
        def test_fails_with_no_stack(mocks): assert False
        def test_passes(stack, mocks): stack["web"].restart()
    """)
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=1, failed=2)
    result.stdout.fnmatch_lines(["*- neo-harness web -*", "served /during"], consecutive=True)


def test_a_pass_clears_a_death_from_the_last_failures(pytester, project):
    last_failed = project / ".pytest_cache/v/cache/lastfailed"
    pytester.makepyfile("from helpers import *\ndef test_it(stack): crash(stack)")
    pytester.runpytest_subprocess().assert_outcomes(passed=1, errors=1)
    assert "neo-harness::web" in last_failed.read_text()
    pytester.makepyfile("def test_it(stack): pass")
    pytester.runpytest_subprocess("--lf").assert_outcomes(passed=1)
    assert last_failed.read_text() == "{}"


@pytest.mark.parametrize("option", ["--collect-only", "--setup-plan", "--fixtures"])
def test_a_listing_has_the_variables_and_starts_no_service(pytester, project, option):
    pytester.makeini("[pytest]\nneo_harness_env = true")
    pytester.makeconftest("import os\nint(os.environ['WEB_URL'].rpartition(':')[2])")
    pytester.makepyfile("import pytest\n@pytest.mark.services('count')\ndef test_it(stack): pass")
    assert pytester.runpytest_subprocess(option).ret == 0
    assert not (project / "starts").exists()


def test_a_listing_has_a_variable_that_a_service_prints(pytester):
    ready = "ready = { log = 'key (?<KEY>.+)', capture = true }"
    pytester.makefile(".toml", smoke=f"[services.a]\ncommand = 'echo key 7; sleep 100'\n{ready}")
    pytester.makepyfile("import os\nassert os.environ['A_KEY'] == '7'\ndef test_it(): pass")
    assert pytester.runpytest_subprocess("--collect-only", "-o", "neo_harness_env=true").ret == 0


def test_a_failed_test_keeps_the_logs_of_a_fixtures_own_stack(pytester, project):
    pytester.makepyfile("""
        import pytest
        from neo_harness import Stack
        @pytest.fixture
        def own():
            with Stack() as stack:
                yield stack
        def test_fails(own): assert False
        def test_passes(own): pass
    """)
    pytester.runpytest_subprocess().assert_outcomes(passed=1, failed=1)
    assert len(list(project.glob("state/logs-*"))) == 1


@pytest.mark.parametrize("block", ["paused", "stopped"])
def test_a_service_comes_back_when_pytest_is_killed_in_a_block(
    pytester, wait_until, leftovers, block
):
    pytester.makepyfile(f"""
        import os
        def test_it(stack):
            stack["extra"].start()
            stack["extra"].stop()
            with stack["web"].{block}():
                os.kill(os.getpid(), 9)
    """)
    command = find_command()

    def states():
        found = json.loads(subprocess.check_output([command, "env", "--json"]))
        return [service["state"] for service in found["services"][:2]]

    subprocess.run([command, "up"], check=True)
    try:
        assert pytester.runpytest_subprocess().ret == -9
        wait_until(lambda: states() == ["ready", "stopped"])
    finally:
        subprocess.run([command, "down"], check=True)
    wait_until(lambda: not leftovers())
