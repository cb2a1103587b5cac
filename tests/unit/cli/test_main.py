import io
import re
import subprocess
import sys
from contextlib import redirect_stderr

import pytest
from support.projects import REPOSITORY, write_files

from torchmatrix.cli import main
from torchmatrix.cli.display import say
from torchmatrix.cli.parser import parse_command_line


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "name a command"),
        (["pln"], "Did you mean 'plan'?"),
        (["plan", "--where", "tourch>2"], "Did you mean 'torch'?"),
        (["plan", "--", "-x"], "unrecognized arguments"),
        (["--config", "other.toml", "plan"], "other.toml does not exist"),
        (["run", "--profile", "smoke"], "no profile 'smoke'"),
        (["run"], "tests.paths"),
        (["run", "--baseline", "absent"], "absent"),
        (["diff", "absent"], "absent"),
    ],
)
def test_bad_usage_is_exit_2_without_a_traceback(
    arguments, complaint, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(write_files(tmp_path, {"matrix.toml": "matrix.torch = '2.8'"}))
    with pytest.raises(SystemExit) as caught:
        sys.exit(main(arguments))
    printed = capsys.readouterr()
    assert (caught.value.code, printed.out) == (2, "")
    assert complaint in printed.err
    assert "Traceback" not in printed.err


def test_a_bug_is_exit_4(monkeypatch, capsys):
    monkeypatch.setattr("torchmatrix.cli.plan.execute", lambda _: 1 / 0)
    assert main(["plan"]) == 4
    assert "bug in torchmatrix" in capsys.readouterr().err


def test_the_clients_of_other_backends_load_only_when_used():
    clients = {"docker", "rattler", "nox", "submitit"}
    script = f"import sys, torchmatrix.cli.run; print({clients} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_nox_lists_a_session_for_each_combination_without_the_network(index):
    listing = subprocess.check_output(
        [sys.executable, "-m", "nox", "-l"], cwd=REPOSITORY, text=True
    )
    for name in ("matrix", "tests", "torch2.7.1-cuda12.8-cudnn9.8.0.87", "torch2.16.0-cuda13.2"):
        assert f" {name} -> " in listing
    assert index.requests == []


@pytest.mark.parametrize(
    "line",
    [
        "run --config m.toml --profile pr -- -k plan -- x",
        "--config m.toml run --profile pr -- -k plan -- x",
        "--config=m.toml --profile pr run -- -k plan -- x",
    ],
)
def test_options_may_precede_the_command_and_dashes_end_them(line):
    args = parse_command_line(line.split())
    assert (str(args.config), args.profile) == ("m.toml", "pr")
    assert args.after_dashes == ("-k", "plan", "--", "x")


@pytest.mark.parametrize(
    ("option", "printed"), [("--help", "bisect"), ("--version", "torchmatrix 0.")]
)
def test_help_and_version_import_no_command(option, printed):
    line = [sys.executable, "-v", "-m", "torchmatrix", option]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert printed in done.stdout
    imported = re.findall(r"import 'torchmatrix\.cli\.(\w+)'", done.stderr)
    assert imported == ["examples", "parser"]


def test_a_message_goes_to_the_standard_error_of_the_moment():
    with redirect_stderr(io.StringIO()) as stream:
        say("Posted.")
    assert stream.getvalue() == "Posted.\n"
