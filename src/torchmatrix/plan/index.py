"""Lists a package's wheels on an index."""

import os
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from torchmatrix.model.errors import UnavailableError
from torchmatrix.model.record import Record
from torchmatrix.model.secrets import redactor
from torchmatrix.system.network import ca_bundle, user_indexes

_TIMEOUT_SECONDS = 30


class Build(Record, frozen=True):
    """One version of a package that has wheels for Linux on this processor."""

    version: str
    tags: frozenset[str]
    """Interpreter and ABI, such as `cp311-cp311`."""
    yanked: bool = False

    def supports(self, python: str) -> bool:
        own = "cp" + python.replace(".", "")
        return any(tag in (f"{own}-{own}", f"{own}-none", "py3-none") for tag in self.tags)


def list_builds(package: str, index: str | None) -> list[Build]:
    """Ask `index`, or else the user's indexes in uv's order until one has the package."""
    indexes = user_indexes()
    for url in [index] if index else [*indexes.extra, indexes.default]:
        if files := _list_files(package, url):
            return _group(files)
    return []


def _list_files(package: str, url: str | None) -> list[tuple[str, bool]]:
    # Imported here because they take longer to load than a cached plan takes in all.
    import pypi_simple
    import requests

    url = url or pypi_simple.PYPI_SIMPLE_ENDPOINT
    if urlsplit(url).scheme in ("file", ""):
        path = Path(unquote(urlsplit(url).path), package, "index.html")
        if not path.is_file():
            return []
        page = pypi_simple.ProjectPage.from_html(package, path.read_bytes())
        return [(file.filename, file.is_yanked) for file in page.packages]
    try:
        with pypi_simple.PyPISimple(url) as client:
            client.s.verify = ca_bundle() or True
            page = client.get_project_page(package, timeout=_TIMEOUT_SECONDS)
    except pypi_simple.NoSuchProjectError:
        return []
    except (
        requests.RequestException,
        ValueError,
        pypi_simple.UnsupportedRepoVersionError,
    ) as error:
        message = f"Could not list the releases of {package} at {url}: {error}"
        raise UnavailableError(redactor(os.environ)(message)) from error
    return [(file.filename, file.is_yanked) for file in page.packages]


def _group(files: Iterable[tuple[str, bool]]) -> list[Build]:
    processor = os.uname().machine
    tags: dict[str, set[str]] = {}
    offered = set()
    for filename, yanked in files:
        try:
            _, version, _, wheel_tags = parse_wheel_filename(filename)
        except InvalidWheelFilename:
            continue
        for tag in wheel_tags:
            linux = tag.platform.startswith(("linux", "manylinux"))
            if tag.platform == "any" or (linux and tag.platform.endswith(processor)):
                tags.setdefault(str(version), set()).add(f"{tag.interpreter}-{tag.abi}")
                offered |= set() if yanked else {str(version)}
    return [Build(name, frozenset(found), name not in offered) for name, found in tags.items()]
