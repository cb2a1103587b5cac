"""nox sessions over the command line. A noxfile needs only `add_sessions(...)`."""

import sys
from pathlib import Path

import nox

from torchmatrix.config import load_config
from torchmatrix.model.errors import UsageError


def add_sessions(config: str | Path = "matrix.toml") -> None:
    """Define `matrix`, `nightly`, and a session for each combination in the config."""
    file = ("--config", str(config))
    _add("matrix", "Build and test every cell, and give the verdict.", "run", *file)
    _add("nightly", "Run the nightly profile against the night before.", "nightly", *file)
    try:
        combinations = load_config(Path(config)).combinations
    except UsageError as error:  # the other sessions must still be there
        print(f"No session for each combination: {error}", file=sys.stderr)
        return
    for label in dict.fromkeys(combination.label for combination in combinations):
        _add(label, "Run this combination alone.", "run", *file, "--cell", label)


def _add(name: str, summary: str, *arguments: str) -> None:
    def run(session: nox.Session) -> None:
        session.run(
            sys.executable,
            "-P",
            "-m",
            "torchmatrix",
            *arguments,
            *session.posargs,
            interrupt_timeout=None,
        )

    run.__doc__ = summary
    # The cells have environments of their own, so the session needs none.
    nox.session(name=name, venv_backend="none", default=name == "matrix")(run)
