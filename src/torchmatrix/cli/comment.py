"""`torchmatrix comment`"""

import argparse
import os
import re
from pathlib import Path

from msgspec.structs import replace

from torchmatrix.cli import options
from torchmatrix.cli.display import say
from torchmatrix.conclusion.judging import judge_folder
from torchmatrix.model.errors import Exit, UsageError
from torchmatrix.publish.comment import COMMIT, PERMISSION, Stamp, post_comment, require_head
from torchmatrix.publish.github import GitHub
from torchmatrix.report import BASELINE_NAME, render
from torchmatrix.report.markup import details_link


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="RUN", help="a run folder, or JUnit files")
    parser.add_argument("--pr", type=_number, required=True, metavar="N", help="the pull request")
    options.add_policy(parser)
    options.add_allow_fewer(parser)
    parser.add_argument(
        "--head",
        type=_commit,
        metavar="SHA",
        help="the commit that was tested; post only while it is the pull request's head",
    )
    parser.add_argument("--details", type=_url, metavar="URL", help="where the logs can be found")
    parser.epilog = "Reads GITHUB_TOKEN, GITHUB_REPOSITORY and GITHUB_API_URL."


def execute(args: argparse.Namespace) -> Exit:
    github = GitHub(os.environ, PERMISSION, say)
    verdict, run = judge_folder(
        args.folder, args.baseline, options.chosen_policy(args), allow_fewer=args.allow_fewer
    )
    baseline_name = os.environ.get("GITHUB_BASE_REF")
    if args.head:
        if verdict.commit and not verdict.commit.startswith(args.head):
            raise UsageError(f"{args.folder} is a run of another commit than {args.head}.")
        pull = require_head(github, args.pr, args.head)
        verdict, baseline_name = replace(verdict, commit=pull.head.sha), pull.base.ref
    report = render(verdict, run, "markdown", baseline_name or BASELINE_NAME)
    if args.details:
        report += f"\n{details_link(args.details).strip()}\n"
    stamp = Stamp.of(verdict.commit, run.record.date if run.record else None)
    say(post_comment(github, args.pr, report, stamp).strip())
    return Exit.OK


# None of these repeats what it refuses, which may come from a stranger's artifact.


def _number(text: str) -> int:
    if not re.fullmatch(r"#?[1-9][0-9]{0,9}", text.strip()):
        raise argparse.ArgumentTypeError("give the pull request's number, such as 12")
    return int(text.strip().removeprefix("#"))


def _commit(text: str) -> str:
    if not COMMIT.fullmatch(text.lower()):
        raise argparse.ArgumentTypeError("give a commit's hash, of 7 or more hex digits")
    return text.lower()


def _url(text: str) -> str:
    if not re.fullmatch(r"https?://\S{1,300}", text):
        raise argparse.ArgumentTypeError("give an address that starts with https://")
    return text
