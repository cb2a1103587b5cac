"""Keeps credentials out of logs, records and reports."""

import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar
from urllib.parse import unquote

import msgspec

MASK = "***"

_Stored = TypeVar("_Stored")
_FREE_TEXT = ("index", "setup", "image", "pytest_args", "selected_tests", "reason")
_SECRET_NAME = re.compile(
    r"(?:TOKEN|SECRET|PASSW(?:OR)?D|PASSPHRASE|CREDENTIAL|APIKEY)S?(?:_|$)"
    r"|(?:^|_)(?:KEY|PASS|PAT|AUTH|COOKIE|WEBHOOK)(?:_|$)",
    re.IGNORECASE,
)
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s@'\"]{1,4096}(?=@)")
# Masking a value such as "1" or "true" would garble every log and hide nothing.
_SHORTEST_SECRET = 6


def looks_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def redactor(variables: Mapping[str, str]) -> Callable[[str], str]:
    """Return a function that masks credentials in URLs, and the secrets among these variables."""
    secrets = set()
    for name, value in variables.items():
        if looks_secret(name):
            secrets |= {value, repr(value)[1:-1], *value.splitlines()}
        for credentials in _URL_CREDENTIALS.findall(value):
            password = credentials.rpartition(":")[2]
            secrets |= {password, unquote(password)}
    longest_first = sorted(
        (secret for secret in secrets if len(secret) >= _SHORTEST_SECRET), key=len, reverse=True
    )

    def redact(text: str) -> str:
        for secret in longest_first:
            text = text.replace(secret, MASK)
        return _URL_CREDENTIALS.sub(MASK, text)

    return redact


def masked(record: _Stored, redact: Callable[[str], str]) -> _Stored:
    """Mask the fields of a plan, or of what holds one, that a user may have typed a secret into.

    Only those: a variable that merely looks secret must not garble an id or a profile's name.
    """

    def walk(value: Any, is_free_text: bool) -> Any:
        if isinstance(value, dict):
            return {key: walk(item, key in _FREE_TEXT) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [walk(item, is_free_text) for item in value]
        return redact(value) if is_free_text and isinstance(value, str) else value

    return msgspec.convert(walk(msgspec.to_builtins(record), False), type(record))
