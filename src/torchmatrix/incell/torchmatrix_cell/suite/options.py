"""Adjusts pytest's options.

That is done here because a flag on the command line is an error where the project has switched
off the plugin that owns it.
"""

from __future__ import annotations

import os
from pathlib import Path

import pytest

from .job import Instructions


def keep_tracebacks(config: pytest.Config) -> None:
    """A failure can be told from another only by its frames and its chain of exceptions."""
    if getattr(config.option, "tbstyle", None) in ("no", "line"):
        config.option.tbstyle = "auto"


def adjust_options(config: pytest.Config, job: Instructions) -> None:
    keep_tracebacks(config)
    _choose_paths(config, job.paths)
    # Not in the project, and not one for all processes: --lf would drop tests after a restart.
    config._inicache["cache_dir"] = str(job.folder / "cache")
    if not job.writes_junit:
        config.option.xmlpath = None
    if job.is_retry or job.is_timing:
        _prepare_retry(config)
    if "TORCHMATRIX_SANITIZER_LOG" in os.environ:  # It does not say which worker is at fault.
        config.option.dist, config.option.tx = "no", []


def _choose_paths(config: pytest.Config, configured: list[str]) -> None:
    """Paths after `--`, which come last, replace those of matrix.toml. Those in `addopts` add."""
    if configured and config.args[-len(configured) :] != configured:
        for path in configured:
            if path in config.args:
                config.args.remove(path)
    # Given no path, pytest takes the absolute one of its folder, and refuses any bracket in that.
    if config.args == [str(Path.cwd())]:
        config.args[:] = ["."]


def _prepare_retry(config: pytest.Config) -> None:
    config.option.maxfail = 0
    # One worker of xdist keeps the order, and starts sooner than many.
    if getattr(config.option, "numprocesses", None):
        config.option.tx = config.option.tx[:1]
    # The coverage reports of the whole suite must not give way to those of one test.
    if coverage := config.pluginmanager.getplugin("_cov"):
        coverage.options.cov_report.clear()
