"""`torchmatrix nightly`"""

import argparse
import os
from collections.abc import Mapping
from pathlib import Path

from rich.console import Console

from torchmatrix.cli import options
from torchmatrix.cli.display import say, show_progress
from torchmatrix.execute.options import RunOptions
from torchmatrix.model.errors import Exit, UnavailableError, UsageError
from torchmatrix.pipeline import order
from torchmatrix.pipeline.nightly import BASELINE_NAME, update_tracking_issue
from torchmatrix.publish import tracking
from torchmatrix.publish.github import GitHub
from torchmatrix.report import print_terminal
from torchmatrix.runfolder.layout import reports_folder
from torchmatrix.runfolder.run import RunFolder

_EXPLAIN_MINUTES = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser, profile="nightly")
    options.add_backend(parser)
    options.add_scheduling(parser)
    parser.add_argument(
        "--explain",
        type=options.amount,
        default=_EXPLAIN_MINUTES,
        metavar="MINUTES",
        help=f"bisect the new findings for this long, or 0; default: {_EXPLAIN_MINUTES}",
    )
    parser.add_argument(
        "--history", type=Path, metavar="DIR", help="kept between nights; default: reports/history"
    )
    folder = parser.add_mutually_exclusive_group()
    folder.add_argument("--out", type=Path, metavar="RUN", help="default: reports/<run id>")
    folder.add_argument("--run", type=Path, metavar="RUN", help="take this run as tonight's")


def execute(args: argparse.Namespace) -> Exit:
    config = options.config_for_running(args)
    history_folder = (args.history or reports_folder(config.folder) / "history").resolve()
    if (given := args.out or args.run) and given.resolve().is_relative_to(history_folder):
        raise UsageError(f"{given} is inside the history, {history_folder}. Choose another folder.")
    # Connected first, so that a bad setting is found before hours of work and not after them.
    has_github = all(os.environ.get(name) for name in ("GITHUB_TOKEN", "GITHUB_REPOSITORY"))
    github = GitHub(os.environ, tracking.PERMISSION, say) if has_github else None
    os.environ.pop("GITHUB_TOKEN", None)  # the tests, and the packages that they import, need none

    chosen = RunOptions(
        backend=args.backend,
        base_image=args.base_image,
        python=args.python and config.host.python,
        out=args.out,
        jobs=args.jobs,
        slurm=args.slurm,
        explain_minutes=args.explain,
    )
    with show_progress() as progress:
        night = order.night(config, chosen, progress, history_folder, args.run)
    print_terminal(night.verdict, night.run, Console(), BASELINE_NAME)
    page = RunFolder(night.folder).page
    say(f"\nReport: {page}\nHistory and compatibility table: {history_folder}")

    if github is None:
        say("No tracking issue is kept without GITHUB_TOKEN and GITHUB_REPOSITORY.")
        return night.verdict.exit_status
    try:
        say(update_tracking_issue(github, night, _job_url(os.environ)))
    except UnavailableError as error:
        say(f"error: the tracking issue was not updated. {error}")
        return night.verdict.exit_status or Exit.INCOMPLETE
    return night.verdict.exit_status


def _job_url(variables: Mapping[str, str]) -> str | None:
    server, run = variables.get("GITHUB_SERVER_URL"), variables.get("GITHUB_RUN_ID")
    return run and server and f"{server}/{variables['GITHUB_REPOSITORY']}/actions/runs/{run}"
