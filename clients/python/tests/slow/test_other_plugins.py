"""Beside pytest-forked and pyfakefs."""

from xml.etree import ElementTree

import pytest

FORKED = pytest.mark.parametrize(
    "arguments",
    [[], ["-o", "neo_harness_env=true"], ["-n1"], ["-n1", "-o", "neo_harness_scope=shared"]],
    ids=" ".join,
)


def forked(pytester, *arguments):
    return pytester.runpytest_subprocess(
        "--forked", "--junit-xml=junit.xml", *arguments, timeout=60
    )


def error_of_web():
    return ElementTree.parse("junit.xml").find(".//*[@name='web']/error").text


@FORKED
def test_forked_tests_share_a_stack_and_a_death_fails_them(pytester, project, arguments):
    pytester.makepyfile("""
        from helpers import *
        def test_passes(stack): assert get(stack) == 200
        def test_kills(stack): crash(stack)
        def test_never_runs(): note("ran", "")
    """)
    result = forked(pytester, *arguments)
    assert result.ret in (pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.INTERRUPTED)
    assert "out of luck" in error_of_web()
    assert (project / "starts").read_text() == "run\n"
    assert not (project / "ran").exists()


@pytest.mark.parametrize("harm", ["crash(stack)", "note('broken', '')"])
def test_a_stack_that_a_fork_starts_is_judged_too(pytester, harm):
    pytester.makepyfile(f"""
        from helpers import *
        def test_it(request):
            stack = request.getfixturevalue("stack")
            {harm}
    """)
    forked(pytester).assert_outcomes(passed=1, errors=1)
    assert "web" in error_of_web()


def test_a_forked_test_with_its_own_fixture_starts_nothing(pytester, project):
    pytester.makeconftest("import pytest\n@pytest.fixture\ndef stack(): return []")
    pytester.makepyfile("def test_own(stack): assert stack == []")
    forked(pytester).assert_outcomes(passed=1)
    assert not (project / "state").exists()


@pytest.mark.parametrize("fake", ["fs", "fs_session"])
def test_a_fake_file_system_leaves_the_stack_and_the_report_whole(pytester, fake):
    pytester.makepyfile(f"""
        from helpers import *
        def test_passes({fake}, stack):
            with stack["web"].paused():
                pass
            get(stack, "/earlier")
            stack["web"].wait_for_log("earlier")
        def test_has_no_stack({fake}): pass
        def test_fails({fake}, stack): assert get(stack, "/during") == 500
    """)
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["*- neo-harness web -*", "served /during"], consecutive=True)
