"""Checks what the config's values mean, and spells versions the usual way."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

from msgspec.structs import replace
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from torchmatrix.model.axes import DEFAULT_VARIANT, major_minor, normalise, numbers
from torchmatrix.model.conditions import parse_condition
from torchmatrix.model.config import BUNDLED, LATEST, TYPED_AXES, Config, Include, Library, Matrix
from torchmatrix.model.errors import UsageError, suggest

MAX_COMBINATIONS = 10_000
OLDEST_PYTHON = (3, 9)

_Table = TypeVar("_Table", Matrix, Include)
_WORDS = {"torch": (LATEST,), "cuda": (BUNDLED, LATEST), "cudnn": (BUNDLED, LATEST)}
_EXAMPLES = {"torch": "2.8.0", "cuda": "12.8", "cudnn": "9.8", "python": "3.12", "gcc": "13"}
_AXES_WITH_RANGES = ("torch", "cudnn")
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


def check_values(config: Config, all_variants: Collection[str]) -> Config:
    """A condition may name a variant of any profile, since profiles inherit conditions."""
    _check_conditions(config, all_variants)
    _check_tests(config)
    for name, variant in config.variants.items():
        with _at(config, f"variants.{name}"):
            _check_name(name)
            _check_variables(variant.env)
    return replace(
        config,
        library=config.library and _checked_library(config, config.library),
        matrix=_checked_axes(config, config.matrix, "matrix"),
        include=tuple(
            _checked_include(config, entry, f"include[{number}]")
            for number, entry in enumerate(config.include)
        ),
    )


@contextmanager
def _at(config: Config, key: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{config.locate(key)}: {error}") from None


def _check_conditions(config: Config, variants: Collection[str]) -> None:
    for table in ("exclude", "known", "omit"):
        for number, entry in enumerate(getattr(config, table)):
            with _at(config, f"{table}[{number}].when"):
                for term in parse_condition(entry.when).terms if entry.when is not None else ():
                    if term.axis == "variant":
                        _check_variant(term.value, variants)


def _check_tests(config: Config) -> None:
    if not config.tests.paths:
        raise UsageError(f"{config.locate('tests.paths')}: name at least one file or folder.")
    with _at(config, "tests.requires"):
        _check_requirements(config.tests.requires)
    with _at(config, "tests.env"):
        _check_variables(config.tests.env)
    for name, suite in config.suites.items():
        with _at(config, f"suites.{name}"):
            _check_name(name)
            _check_variables(suite.env)
            if suite.command and suite.paths:
                raise UsageError("'paths' is for pytest, which 'command' replaces. Keep one.")


def _check_requirements(requirements: Collection[str]) -> None:
    for requirement in requirements:
        try:
            Requirement(requirement)
        except InvalidRequirement:
            raise UsageError(
                f"'{requirement}' is not a requirement such as 'expecttest' or 'einops>=0.8'."
            ) from None


def _checked_library(config: Config, library: Library) -> Library:
    with _at(config, "library.import"):
        if library.module and not all(part.isidentifier() for part in library.module.split(".")):
            raise UsageError(f"'{library.module}' is not a module name. Write it as in `import`.")
    with _at(config, "library.requires"):
        _check_requirements(library.requires)
    with _at(config, "library.env"):
        _check_variables(library.env)
    with _at(config, "library.archs"):
        typed = [word for value in library.archs for word in re.findall(r"[^;,\s]+", value)]
        return replace(library, archs=tuple(dict.fromkeys(map(_architecture, typed))))


def _architecture(typed: str) -> str:
    found = re.fullmatch(r"(?:sm_?|compute_?)?([1-9]\d?)\.?(\d)([af]?)(\+ptx)?", typed.lower())
    if not found:
        raise UsageError(f"'{typed}' is not a GPU architecture such as '8.0', '9.0a' or '9.0+PTX'.")
    return f"{found[1]}.{found[2]}{found[3]}{'+PTX' if found[4] else ''}"


def _checked_include(config: Config, entry: Include, key: str) -> Include:
    with _at(config, key):
        if entry.image and entry.setup:
            raise UsageError("'image' runs in Docker and 'setup' on the host. Keep one of them.")
        if not (entry.torch or entry.image or entry.setup):
            raise UsageError("'torch' is missing.")
        if entry.name is not None:
            _check_name(entry.name)
        elif not entry.torch:
            raise UsageError("give this cell a 'name' or a 'torch', so that it has an id.")
    return _checked_axes(config, entry, key)


def _checked_axes(config: Config, table: _Table, key: str) -> _Table:
    axes = {}
    for axis in TYPED_AXES:
        with _at(config, f"{key}.{axis}"):
            values = (axis_value(axis, typed, config.variants) for typed in getattr(table, axis))
            axes[axis] = tuple(dict.fromkeys(values))
    with _at(config, key):
        if (count := math.prod(len(values) or 1 for values in axes.values())) > MAX_COMBINATIONS:
            raise UsageError(f"{count:,} combinations are over the limit of {MAX_COMBINATIONS:,}.")
    with _at(config, f"{key}.index"):
        if table.index and not re.fullmatch(r"(https?|file)://([^\s{}]|\{cu\})+", table.index):
            raise UsageError("expected an http, https or file URL, in which only {cu} is replaced.")
    return replace(table, **axes)


def axis_value(axis: str, typed: str, variants: Collection[str] = ()) -> str:
    value = normalise(axis, typed)
    if axis == "variant":
        _check_variant(value, variants)
        return value
    words = _WORDS.get(axis, ())
    if value in words:
        return value
    try:
        if axis in _AXES_WITH_RANGES and re.match(r"[<>=!~]", value):
            SpecifierSet(value)
            return value.replace(" ", "")
        version = str(Version(re.sub(r"\.[x*]$", "", value)))
    except (InvalidSpecifier, InvalidVersion):
        hint = f" {suggest(value, words)}" if words and value.isalpha() else ""
        raise UsageError(f"'{typed}' is not a version such as '{_EXAMPLES[axis]}'.{hint}") from None
    if axis == "python" and not OLDEST_PYTHON <= numbers(version) < (4,):
        raise UsageError(f"cells need Python 3.9 or newer, not '{typed}'.")
    if axis == "gcc":
        return str(numbers(version)[0])
    return major_minor(version) if axis in ("cuda", "python") else version


def _check_variant(name: str, variants: Collection[str]) -> None:
    defined = [DEFAULT_VARIANT, *variants]
    if name not in defined:
        raise UsageError(f"there is no [variants.{name}]. {suggest(name, defined)}")


def _check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise UsageError(
            f"'{name}' becomes part of an id or a folder name: "
            "use up to 64 letters, digits, '_', '.', '-'."
        )


def _check_variables(variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name) or "\0" in value:
            raise UsageError(f"'{name}' can't be set as an environment variable.")
