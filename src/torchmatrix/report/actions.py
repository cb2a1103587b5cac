"""Findings as GitHub Actions annotations."""

from torchmatrix.report.findings import Story
from torchmatrix.report.outline import Outline
from torchmatrix.report.text import shorten
from torchmatrix.report.wording import count

# A step shows ten annotations of each level and silently drops the rest.
_MOST = 10
_DATA = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY = _DATA | str.maketrans({":": "%3A", ",": "%2C"})


def workflow_commands(outline: Outline) -> list[str]:
    errors = [(story.title, _body(story)) for story in outline.stories if story.blocking]
    warnings = [("Not tested", gap) for gap in outline.gaps]
    warnings += [
        (story.title, _body(story))
        for story in outline.stories
        if not story.blocking and story.kind in ("flaky", "drift")
    ]
    return [*_commands("error", errors), *_commands("warning", warnings)]


def _body(story: Story) -> str:
    tests = [shorten(test, 200) for test in story.tests[:3]]
    return "\n".join(filter(None, [*tests, story.error, story.command])) or story.title


def _commands(level: str, annotations: list[tuple[str, str]]) -> list[str]:
    if len(annotations) > _MOST:
        rest = count(len(annotations) - _MOST + 1, f"more {level}")
        annotations = [*annotations[: _MOST - 1], (rest, "See the summary of this job.")]
    return [
        f"::{level} title={title.translate(_PROPERTY)}::{body.translate(_DATA)}"
        for title, body in annotations
    ]
