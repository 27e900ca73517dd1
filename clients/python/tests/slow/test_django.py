"""pytest-django, whose settings name the port of a real PostgreSQL."""

import pytest

CONFIG = """
[env]
PGHOST = "127.0.0.1"
PGPORT = "${DB_PORT}"
PGUSER = "postgres"
PGDATA = "${NEO_HARNESS_TMP}/pgdata"

[services.initdb]
command = "sh pg initdb --username=postgres --auth=trust -E UTF8 --no-locale --no-sync"
oneshot = true

[services.db]
command = "exec sh pg postgres -h 127.0.0.1 --unix_socket_directories= --fsync=off"
port = "auto"
after = ["initdb"]
ready = ["tcp", "command:sh pg pg_isready"]
"""
# Debian keeps the programs off the PATH, and they refuse to run as root.
PG = """
for dir in /usr/lib/postgresql/*/bin; do PATH=$dir:$PATH; done
exec unshare --map-user=nobody "$@"
"""
SETTINGS = """
import os
INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth"]
DATABASES = {"default": {
    "ENGINE": "django.db.backends.postgresql", "NAME": "postgres", "PORT": os.environ["DB_PORT"],
}}
"""
TESTS = """
import pytest
from django.contrib.auth.models import Group
from django.db import connection

@pytest.mark.django_db(transaction=True)
def test_a_row_survives_a_restart(stack):
    Group.objects.create(name="staff")
    connection.close()
    stack["db"].restart()
    assert Group.objects.get().name == "staff"

@pytest.mark.django_db
def test_fails():
    connection.cursor().execute("select * from no_such_table")
"""


@pytest.mark.parametrize("arguments", [[], ["-n2"]], ids=" ".join)
def test_settings_see_the_port_and_a_failure_shows_the_databases_log(pytester, arguments):
    pytester.makefile(".toml", smoke=CONFIG)
    pytester.makefile("", pg=PG)
    pytester.makepyfile(settings=SETTINGS, test_models=TESTS)
    pytester.makeini("[pytest]\nDJANGO_SETTINGS_MODULE = settings\nneo_harness_env = true")
    result = pytester.runpytest_subprocess(*arguments, timeout=180)
    result.assert_outcomes(passed=1, failed=1, warnings=0)
    result.stdout.fnmatch_lines(
        ["*- neo-harness db -*", "*STATEMENT:  select * from no_such_table"]
    )
