"""GitHub Markdown in which the text given stays text.

GitHub finds mentions, references and emoji after it has removed backslashes, so escaping does
not stop them. Only code does, and so every word that is not plainly harmless becomes code.
"""

import re
from collections.abc import Iterable, Sequence
from html import escape
from urllib.parse import quote

_HARMLESS = re.compile(
    r"""
    (?: [^\W_]                     # a letter or a digit
      | (?<=[^\W_])_(?=[^\W_])     # an underscore inside a word, where it is no emphasis
      | [-.,;'"()%+=/?×≥≤≠→·…]
    )* :?                          # a colon elsewhere could start an emoji or a URL
    | [<>]
    """,
    re.VERBOSE,
)
_AUTOLINK = re.compile(r"www\.|\bgh-\d", re.IGNORECASE)
# Where a backslash keeps a line from becoming a list item or a heading's underline.
_BLOCK_START = re.compile(r"^(?:\d+(?=[.)](?: |$))|(?=[-+=]))")
_SIGNS = {"<": "&lt;", ">": "&gt;"}
_WORD = re.compile(
    r"""
      (?=[^ (]*::) [^ (]+ \([^()]*\) (?:[ ]const\b)? [^ ]*   # a C++ signature, with its spaces
    | [^ ]+
    """,
    re.VERBOSE,
)


def prose(text: str) -> str:
    words = _WORD.findall(" ".join(text.split()))
    return _BLOCK_START.sub(r"\g<0>\\", " ".join(map(_word, words)), count=1)


def code(text: str) -> str:
    line = _split_backticks(text.replace("\n", " "))
    fence = _fence(line, 1)
    padding = " " if "`" in line or not line else ""
    return f"{fence}{padding}{line}{padding}{fence}"


def block(text: str, language: str = "text") -> str:
    text = _split_backticks(text)
    fence = _fence(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def details_link(url: str | None) -> str:
    """Return a link to follow a sentence, or nothing."""
    return f" [Logs and the full report]({quote(url, safe=':/?&=#%')})" if url else ""


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = []
    for row in (header, [":--"] * len(header), *rows):
        entries = [entry.replace("|", r"\|") for entry in row]
        lines.append(f"| {' | '.join(entries)} |")
    return "\n".join(lines)


def fold(summary: str, body: str) -> str:
    """Hide `body` behind a summary. That is HTML, where only `<code>` stops a mention."""
    words = (
        _SIGNS.get(word, word) if _is_harmless(word) else f"<code>{escape(word)}</code>"
        for word in summary.split()
    )
    return f"<details><summary>{' '.join(words)}</summary>\n\n{body}\n\n</details>"


def _is_harmless(word: str) -> bool:
    return bool(_HARMLESS.fullmatch(word)) and not _AUTOLINK.search(word)


def _word(word: str) -> str:
    if _is_harmless(word):
        return _SIGNS.get(word, word)
    if word[-1] in ".,;:":  # the sentence's punctuation stays outside
        return code(word[:-1]) + word[-1]
    return code(word)


def _split_backticks(text: str) -> str:
    # GitHub's parser bounds the length of a fence, so a very long run could not be enclosed.
    return re.sub("`{32}", r"\g<0> ", text)


def _fence(text: str, shortest: int) -> str:
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(shortest, longest + 1)
