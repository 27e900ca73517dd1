"""The pytest plugin's entry point. It starts nothing until a test or an ini option asks."""

from __future__ import annotations

import pytest

from . import _pytest_settings as settings
from ._errors import HarnessError
from ._pytest_hooks import Hooks
from ._stack import Stack

HOOKS = "neo-harness-session"


def _hooks(config: pytest.Config) -> Hooks:
    hooks: Hooks | None = config.pluginmanager.get_plugin(HOOKS)
    if hooks is None:
        hooks = Hooks(config)
        config.pluginmanager.register(hooks, HOOKS)
    return hooks


def pytest_addoption(parser: pytest.Parser) -> None:
    settings.add_options(parser)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """pytest-django loads the settings in this hook too."""
    options = early_config.known_args_namespace
    if settings.exports_variables(early_config) and not (options.help or options.version):
        settings.is_shared(early_config)
        try:
            _hooks(early_config).stack.export()
        except HarnessError as error:
            raise pytest.UsageError(f"neo-harness: {error}") from None


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "services(*names): start these services of smoke.toml before the test"
    )
    # A mistake shows at once, and not only under xdist.
    settings.is_shared(config)
    _hooks(config)


@pytest.fixture(scope="session")
def stack(request: pytest.FixtureRequest) -> Stack:
    """The services of smoke.toml, ready. They end with the session."""
    # It takes no other fixture: pytest would resolve that for each test, at more cost than ours.
    return _hooks(request.config).stack_for_test()


@pytest.fixture(scope="session")
def neo_harness_stack(request: pytest.FixtureRequest) -> Stack:
    """`stack` by a name that a project's own fixture can build on."""
    return _hooks(request.config).stack_for_test()
