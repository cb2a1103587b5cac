"""The command line. Each command is a module with `add_arguments` and `execute`."""

import argparse
import errno
import os
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from torchmatrix.model.errors import Exit, TorchmatrixError, suggest
from torchmatrix.model.secrets import redactor

COMMANDS = {
    "init": "write a matrix.toml and a noxfile for the project in this folder",
    "doctor": "say what this machine can do, and how to mend what it can't",
    "plan": "list the cells, and what was left out and why",
    "run": "build and test every cell, and give the verdict",
    "diff": "judge a run folder, or anyone's JUnit files",
    "bisect": "find the release of torch, CUDA or cuDNN that broke a test",
    "shell": "enter a cell, with the library built",
    "build": "build cells into a bundle, to be tested on another machine",
    "merge": "join the run folders of shards or of several machines",
    "comment": "post or update the report on a pull request",
    "nightly": "run the nightly profile against the night before, and keep its history",
    "cache": "show and prune what torchmatrix keeps on this machine",
}


_MACHINE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES, errno.ENOTDIR)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(Exit.USAGE, f"error: {message}\nSee `{self.prog} --help`.\n")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        return _dispatch(words)
    except TorchmatrixError as error:
        return _fail(f"error: {error}", error.exit_status)
    except KeyboardInterrupt:
        return _fail("Interrupted.", Exit.INCOMPLETE)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.INCOMPLETE
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _MACHINE_ERRORS:
            return _fail(f"error: {error}", Exit.INCOMPLETE)
        return _fail(f"{traceback.format_exc()}This is a bug in torchmatrix.", Exit.BUG)


def command_parser(name: str) -> argparse.ArgumentParser:
    parser = _Parser(prog=f"torchmatrix {name}", description=COMMANDS[name], allow_abbrev=False)
    import_module(f"{__name__}.{name}").add_arguments(parser)
    return parser


def _dispatch(words: list[str]) -> int:
    """Only the chosen command is imported, which keeps the quick ones quick."""
    position = next((n for n, word in enumerate(words) if word in COMMANDS), None)
    if position is None or (position and not words[0].startswith("--config")):
        _explain_commands(words)
    name = words.pop(position)
    parser = command_parser(name)
    # argparse can't be relied on to keep what follows `--` apart.
    split = words.index("--") if "--" in words else len(words)
    args = parser.parse_args(words[:split])
    if extra := tuple(words[split + 1 :]):
        if not hasattr(args, "after_dashes"):
            parser.error(f"unrecognized arguments: {' '.join(extra)}")
        args.after_dashes = extra
    status: int = import_module(f"{__name__}.{name}").execute(args)
    sys.stdout.flush()
    return status


def _explain_commands(words: list[str]) -> NoReturn:
    listing = "\n".join(f"  {name:10}{summary}" for name, summary in COMMANDS.items())
    parser = _Parser(
        prog="torchmatrix",
        usage="torchmatrix COMMAND [OPTIONS]",
        description=f"Which versions broke which tests?\n\ncommands:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    if parser.parse_known_args(words)[0].version:
        print(f"torchmatrix {import_module('importlib.metadata').version('torchmatrix')}")
        parser.exit()
    if not words:
        parser.error(f"name a command: {', '.join(COMMANDS)}.")
    parser.error(f"'{words[0]}' is not a command. {suggest(words[0], COMMANDS)}")


def _fail(message: str, status: Exit) -> Exit:
    print(redactor(os.environ)(message), file=sys.stderr)
    return status
