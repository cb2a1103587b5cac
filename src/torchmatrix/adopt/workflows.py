"""This repository's own GitHub workflows, made to install torchmatrix from where it came."""

import json
import shlex
from importlib.metadata import distribution
from urllib.parse import urlsplit

from torchmatrix.system.shipped import shipped

FOLDER = ".github/workflows"
SOURCE_VARIABLE = "TORCHMATRIX_SOURCE"

_OWN_INSTALL = "        run: pip install .\n"
# Never by its bare name, under which an index could serve a stranger's package.
_INSTALL_FROM_VARIABLE = f"""\
        env:
          SOURCE: ${{{{ vars.{SOURCE_VARIABLE} }}}}
        run: pip install "torchmatrix @ ${{SOURCE:?set the repository variable {SOURCE_VARIABLE}}}"
"""


def workflow_files() -> dict[str, str]:
    install = _INSTALL_FROM_VARIABLE
    if url := installed_from():
        command = shlex.join(["pip", "install", f"torchmatrix @ {url}"])
        install = f"        run: {json.dumps(command)}\n"
    return {
        f"{FOLDER}/{path.name}": path.read_text(encoding="utf-8").replace(_OWN_INSTALL, install)
        for path in sorted(shipped("workflows", FOLDER).glob("matrix-*.yml"))
    }


def installed_from() -> str | None:
    """Return the address of this very version, if another machine could reach it."""
    origin = json.loads(distribution("torchmatrix").read_text("direct_url.json") or "{}")
    parts = urlsplit(origin.get("url", ""))
    if parts.scheme not in ("http", "https", "ssh", "git"):
        return None
    if parts.scheme != "ssh":  # there the part before @ is an account, and elsewhere a token
        parts = parts._replace(netloc=parts.netloc.rpartition("@")[2])
    url = parts.geturl()
    control = origin.get("vcs_info")
    return f"{control['vcs']}+{url}@{control['commit_id']}" if control else url
