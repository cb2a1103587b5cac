import nox

from torchmatrix.sessions import add_sessions

add_sessions("matrix.toml")


@nox.session(venv_backend="uv|virtualenv", reuse_venv=True, default=False)
def tests(session: nox.Session) -> None:
    """Lint, check types and layers, and run the unit and integration tests."""
    development = nox.project.dependency_groups(nox.project.load_toml("pyproject.toml"), "dev")
    session.install("-e", ".", *development)
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("lint-imports")
    session.run("pytest", "-ra", *session.posargs)
