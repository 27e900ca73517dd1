"""The plugin's ini options, and which smoke.toml the tests mean."""

from __future__ import annotations

from pathlib import Path

import pytest

from ._errors import HarnessError
from ._stack import Stack

SCOPES = ("worker", "shared")
# With any of these options of pytest, no test runs.
LISTINGS = (
    "collectonly",
    "setupplan",
    "showfixtures",
    "show_fixtures_per_test",
    "markers",
    "cacheshow",
)


def add_options(parser: pytest.Parser) -> None:
    parser.addini(
        "neo_harness_config",
        "the stack's config file (default: the nearest smoke.toml above the tests)",
    )
    parser.addini(
        "neo_harness_scope",
        "with xdist, `worker` for a stack each (default), or `shared` for one in all",
        default="worker",
    )
    parser.addini(
        "neo_harness_env",
        "start the stack before anything is imported, and put its variables in os.environ",
        type="bool",
        default=False,
    )
    parser.addini(
        "neo_harness_isolate",
        "give each stack a private network, so that fixed ports do not collide",
        type="bool",
        default=False,
    )
    parser.addini("neo_harness_options", "more options of `neo-harness up`", type="args")


def is_shared(config: pytest.Config) -> bool:
    scope = config.getini("neo_harness_scope")
    if scope not in SCOPES:
        raise pytest.UsageError(f"neo_harness_scope is {scope!r}; write `worker` or `shared`")
    return bool(scope == "shared")


def exports_variables(config: pytest.Config) -> bool:
    return _is_set(config, "neo_harness_env")


def only_lists(config: pytest.Config) -> bool:
    return any(getattr(config.known_args_namespace, name, None) for name in LISTINGS)


def new_stack(config: pytest.Config, more_options: list[str]) -> Stack:
    options = [*config.getini("neo_harness_options"), *more_options]
    if only_lists(config):
        options.append("--idle")
    # False is also the option's default, so it leaves the choice to the config.
    isolate = _is_set(config, "neo_harness_isolate") or None
    named = config.getini("neo_harness_config")
    if named:
        base = config.inipath.parent if config.inipath else config.invocation_params.dir
        return Stack(base / named, cwd=base, options=options, isolate=isolate, quiet=False)
    return Stack(cwd=_directory_of_config(config), options=options, isolate=isolate, quiet=False)


def _is_set(config: pytest.Config, name: str) -> bool:
    try:
        return bool(config.getini(name))
    except (TypeError, ValueError) as cause:
        raise pytest.UsageError(f"{name}: {cause}; write `true` or `false`") from None


def _directory_of_config(config: pytest.Config) -> Path:
    """An editor names one test by its path, from whichever directory it likes."""
    here = config.invocation_params.dir
    named = [here / text.partition("::")[0] for text in config.known_args_namespace.file_or_dir]
    if not named and here == config.rootpath:
        named = [here / text for text in config.getini("testpaths")]
    found = {_nearest(path.resolve()) for path in named if path.exists()}
    directories = sorted(directory for directory in found if directory is not None)
    if len(directories) > 1:
        listed = ", ".join(str(directory / "smoke.toml") for directory in directories)
        raise HarnessError(
            f"these tests have several configs: {listed}\n"
            "run them apart, or choose one with neo_harness_config"
        )
    return directories[0] if directories else here


def _nearest(path: Path) -> Path | None:
    for directory in (path, *path.parents):
        if (directory / "smoke.toml").is_file():
            return directory
        if (directory / ".git").exists():
            break
    return None
