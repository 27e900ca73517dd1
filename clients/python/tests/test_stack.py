"""`Stack`, without the plugin."""

import pickle
import re
import signal
import subprocess
from pathlib import Path
from urllib.error import URLError
from urllib.request import urlopen

import pytest
from neo_harness import HarnessError, Stack
from neo_harness._command import find_command


def get(url, timeout=20):
    with urlopen(url, timeout=timeout) as response:
        return response.status


def test_services_have_addresses_and_a_pass_keeps_nothing(project):
    with Stack() as stack:
        web = stack["web"]
        assert (web.url, str(web.port)) == (stack.env["WEB_URL"], stack.env["WEB_PORT"])
        assert get(web.url) == 200
        assert web.ports == {"admin": int(stack.env["WEB_ADMIN_PORT"])}
        assert (list(stack), stack.attached) == (["web", "extra", "faulty", "count"], False)
        with pytest.raises(KeyError, match="there are: web, extra"):
            stack["wbe"]
        with pytest.raises(HarnessError, match="count has no port"):
            get(stack["count"].url)
    assert stack.logs is None
    assert not list(project.glob("state/*-*"))


def test_a_service_can_be_stopped_paused_restarted_and_signalled():
    with Stack() as stack:
        web = stack["web"]
        with web.stopped(kill=True), pytest.raises(URLError):
            get(web.url)
        with web.paused(), pytest.raises(TimeoutError):
            get(web.url, timeout=0.05)
        web.restart()
        web.signal(signal.SIGHUP)
        assert web.wait_for_log(re.compile("RELOAD", re.IGNORECASE)) == "reloaded"
        assert web.log().count("listening\n") == 3


def test_waiting_for_a_line_begins_at_the_mark(monkeypatch):
    with Stack() as stack:
        web = stack["web"]
        assert web.wait_for_log("^listening$") == "listening"
        stack.mark()
        monkeypatch.setenv("NEO_HARNESS_STATE_DIR", "/nowhere")
        with pytest.raises(HarnessError) as raised:
            web.wait_for_log("listening", timeout=0.02)
        assert (raised.value.kind, raised.value.service) == ("timeout", "web")
        assert web.wait_for_log("listening", since_mark=False)
        get(web.url + "/--flag")
        assert web.wait_for_log("--flag") == "served /--flag"
        assert web.log(since_mark=True) == "served /--flag\n"
        with pytest.raises(HarnessError) as raised:
            web.wait_for_log("(")
        assert raised.value.kind == "usage"


def test_errors_carry_the_service_the_kind_and_the_end_of_the_log():
    with pytest.raises(HarnessError, match="no database") as raised:
        Stack(options=["--only", "faulty"]).start()
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.service, error.kind, error.log_tail) == ("faulty", "died", ["no database"])
    assert Path(error.logs, "faulty.log").exists()
    with pytest.raises(HarnessError, match=r"missing\.toml"):
        Stack("missing.toml").start()


def test_a_death_is_seen_by_check_and_fails_the_stop(wait_until):
    def is_dead():
        try:
            return stack.check()
        except HarnessError as error:
            return error.service == "web"

    stack = Stack().start()
    get(stack["web"].url + "/die")
    wait_until(is_dead)
    with pytest.raises(HarnessError, match="status 3") as raised:
        stack.stop()
    assert raised.value.log_tail[-1] == "out of luck"


def test_an_error_in_the_block_keeps_the_logs():
    with pytest.raises(ZeroDivisionError), Stack() as stack:
        get(stack["web"].url + str(1 / 0))
    assert stack["web"].log() == Path(stack.logs, "web.log").read_text() == "listening\n"


def test_a_live_run_is_used_and_stays_but_another_clients_is_not():
    with Stack() as first, Stack() as second:
        assert first.run != second.run
    subprocess.run([find_command(), "up"], check=True)
    with Stack() as stack:
        assert stack.attached
    assert get(stack["web"].url) == 200
    subprocess.run([find_command(), "down"], check=True)


def test_a_killed_client_is_no_pass(leftovers, wait_until):
    stack = Stack().start()
    stack._client._process.kill()
    with pytest.raises(HarnessError, match="no verdict"):
        stack.stop()
    wait_until(lambda: not leftovers())


def test_isolated_copies_with_a_fixed_port_each_serve_and_the_option_beats_the_config(project):
    fixed = (project / "smoke.toml").read_text().replace('port = "auto"', "port = 3000", 1)
    (project / "smoke.toml").write_text(fixed)
    (project / "isolated.toml").write_text(f"isolate = true\n{fixed}")
    with (
        Stack(isolate=True) as first,
        Stack(isolate=True) as second,
        Stack("isolated.toml", isolate=False) as plain,
    ):
        stacks = {"first": first, "second": second, "plain": plain}
        assert [stack["web"].port == 3000 for stack in stacks.values()] == [False, False, True]
        for name, stack in stacks.items():
            get(f"{stack['web'].url}/{name}")
        for name, stack in stacks.items():
            assert stack["web"].wait_for_log("first|second|plain").endswith(name)


def test_reset_puts_the_seeded_data_back(project):
    (project / "smoke.toml").write_text("""
        [services.db]
        command = "sleep 600"
        data = { dir = "${NEO_HARNESS_TMP}/d", filled_by = "seed" }
        [services.seed]
        command = "echo ada >$NEO_HARNESS_TMP/d/users"
        oneshot = true
        after = "db"
    """)
    with Stack() as stack:
        users = Path(stack.env["NEO_HARNESS_TMP"], "d/users")
        for keep_dependents in (False, True):
            users.unlink()
            stack["db"].reset(keep_dependents=keep_dependents)
            assert users.read_text() == "ada\n"
