"""Renders a verdict. Every format lays out the same `Outline`, so all use the same words."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from torchmatrix.model.results import RunResults
from torchmatrix.model.verdict import Verdict
from torchmatrix.report.actions import workflow_commands
from torchmatrix.report.markdown import render_markdown
from torchmatrix.report.outline import outline
from torchmatrix.report.text import clean_strings, hide_secrets, inert_json
from torchmatrix.system.files import to_json

if TYPE_CHECKING:
    from rich.console import Console

Format = Literal["json", "markdown", "html"]

BASELINE_NAME = "the baseline"
"""What reports call the baseline, unless the caller knows better: `main`, say."""


def render(
    verdict: Verdict, run: RunResults, format: Format, baseline_name: str = BASELINE_NAME
) -> str:
    if format == "json":
        return inert_json(to_json(clean_strings(verdict, hide_secrets())))
    told = outline(verdict, run, baseline_name)
    if format == "markdown":
        return render_markdown(told)
    from torchmatrix.report.page import render_page

    return render_page(told, run)


def print_terminal(
    verdict: Verdict, run: RunResults, console: Console, baseline_name: str = BASELINE_NAME
) -> None:
    from torchmatrix.report.terminal import print_outline

    print_outline(outline(verdict, run, baseline_name), run, console)


def render_annotations(
    verdict: Verdict, run: RunResults, baseline_name: str = BASELINE_NAME
) -> list[str]:
    return workflow_commands(outline(verdict, run, baseline_name))
