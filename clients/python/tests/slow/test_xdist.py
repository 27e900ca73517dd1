"""Several workers."""

import json
from xml.etree import ElementTree

import pytest
from neo_harness._command import find_command

MODES = pytest.mark.parametrize(
    ("scope", "env"), [(scope, env) for scope in ("worker", "shared") for env in (False, True)]
)


def run(pytester, scope, env, *arguments):
    pytester.makeini(f"[pytest]\nneo_harness_scope = {scope}\nneo_harness_env = {env}")
    return pytester.runpytest_subprocess("-n2", "--junit-xml=junit.xml", *arguments, timeout=120)


@MODES
def test_each_scope_has_its_stacks_despite_a_lane(pytester, project, monkeypatch, scope, env):
    monkeypatch.setenv("NEO_HARNESS_LANE", "blue")
    pytester.makepyfile(f"""
        from helpers import *
        def test_it(stack):
            assert get(stack) == 200
            assert os.environ.get("WEB_URL") == (stack["web"].url if {env} else None)
            note("runs", stack.run)
    """)
    run(pytester, scope, env, "--dist=each").assert_outcomes(passed=2)
    stacks = 2 if scope == "worker" else 1
    assert len(set((project / "runs").read_text().split())) == stacks
    assert (project / "starts").read_text() == "run\n" * stacks
    assert not list(project.glob("state/*-*"))


@pytest.mark.parametrize("scope", ["worker", "shared"])
def test_a_suite_that_uses_no_stack_starts_none(pytester, project, scope):
    pytester.makepyfile("def test_it(): pass")
    run(pytester, scope, False).assert_outcomes(passed=1)
    assert not (project / "state").exists()


@pytest.mark.parametrize("scope", ["worker", "shared"])
def test_a_failure_has_its_section_once_and_keeps_the_logs(pytester, project, scope):
    pytester.makepyfile("from helpers import *\ndef test_it(stack): assert not get(stack, '/late')")
    result = run(pytester, scope, False)
    result.assert_outcomes(failed=1)
    assert result.stdout.str().count("an error after the answer") == 1
    assert ElementTree.parse("junit.xml").find(".//failure").text.count("neo-harness web") == 1
    result.stdout.fnmatch_lines([f"*logs are in {next(project.glob('state/logs-*'))}"])


@MODES
@pytest.mark.parametrize("harm", ["crash(stack)", "note('broken', '')"])
def test_a_dead_service_fails_a_session_whose_tests_all_passed(pytester, scope, env, harm):
    pytester.makepyfile(f"from helpers import *\ndef test_it(stack): {harm}")
    result = run(pytester, scope, env)
    assert result.ret in (pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.INTERRUPTED)
    assert result.parseoutcomes()["passed"] == 1
    explanation = "out of luck" if "crash" in harm else "no longer serves"
    assert explanation in result.stdout.str()
    assert explanation in ElementTree.parse("junit.xml").find(".//*[@name='web']/error").text


@MODES
def test_a_failed_start_is_explained(pytester, scope, env):
    pytester.makepyfile("def test_it(stack): pass")
    result = run(pytester, scope, env, "-o", "neo_harness_options=--only faulty")
    assert result.ret != 0
    assert "faulty | no database" in result.stdout.str() + result.stderr.str()


def test_isolated_workers_each_meet_their_own_server_on_a_fixed_port(pytester, project):
    config = project / "smoke.toml"
    config.write_text(config.read_text().replace('port = "auto"', "port = 3000", 1))
    pytester.makepyfile("""
        from helpers import *
        def test_it(stack):
            note("runs", stack.run)
            deadline = time.monotonic() + 30
            while len(set(open("runs").read().split())) < 2:
                assert time.monotonic() < deadline
                time.sleep(0.005)
            assert get(stack, "/" + stack.run) == 200
            assert stack["web"].wait_for_log("served /").endswith(stack.run)
    """)
    result = run(pytester, "worker", False, "--dist=each", "-o", "neo_harness_isolate=true")
    result.assert_outcomes(passed=2)


@MODES
def test_a_live_run_is_refreshed_once_for_the_session(pytester, project, scope, env):
    pytester.makepyfile(
        app="",
        test_it="""
        from helpers import *
        def test_it(stack):
            note("runs", stack.run)
            note("app.py", "# an edit during the session")
    """,
    )
    assert pytester.run(find_command(), "up").ret == 0
    try:
        (project / "app.py").write_text("edited = True\n")
        result = run(pytester, scope, env, "--dist=each")
        status = json.loads(pytester.run(find_command(), "status", "--json").outlines[0])
    finally:
        assert pytester.run(find_command(), "down").ret == 0
    result.assert_outcomes(passed=2)
    (live,) = status["runs"]
    assert (project / "runs").read_text().split() == [live["id"]] * 2
    assert live["services"][0]["starts"] == 2
    assert result.stdout.str().count("neo-harness: restarted web") == 1
    result.stdout.fnmatch_lines([f"neo-harness: used run {live['id']}, which was up already"])
