"""Options that several commands share."""

import argparse
from pathlib import Path

from msgspec.structs import replace

from torchmatrix.config import load_config
from torchmatrix.model.conditions import parse_condition
from torchmatrix.model.config import DEFAULT_PROFILE, Config
from torchmatrix.model.errors import UsageError
from torchmatrix.model.policy import Policy

DEFAULT_CONFIG = Path("matrix.toml")


def add_config(parser: argparse.ArgumentParser, profile: str = DEFAULT_PROFILE) -> None:
    parser.add_argument(
        "--config", type=Path, default=DEFAULT_CONFIG, metavar="FILE", help="default: matrix.toml"
    )
    parser.add_argument("--profile", default=profile, metavar="NAME", help=f"default: {profile}")


def add_selection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--where", type=_condition, metavar="COND", help="only cells that meet it: 'torch>=2.6'"
    )
    parser.add_argument(
        "--cell", action="append", default=[], metavar="ID", help="only this cell; may be repeated"
    )


def add_backend(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend",
        choices=("auto", "docker", "local", "host"),
        default="auto",
        help="default: docker if an engine answers, else local",
    )
    parser.add_argument("--base-image", metavar="IMAGE", help="a plain Debian or Ubuntu image")
    parser.add_argument("--python", metavar="PATH", help="the host backend's interpreter")


def add_policy(parser: argparse.ArgumentParser) -> None:
    """For commands that judge stored results, which need no config."""
    parser.add_argument("--baseline", type=Path, metavar="DIR", help="results to compare with")
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="judge by this file, not the stored policy"
    )
    parser.add_argument("--profile", default=DEFAULT_PROFILE, metavar="NAME", help="of --config")


def chosen_policy(args: argparse.Namespace) -> Policy | None:
    return load_config(args.config, args.profile).policy if args.config else None


def config_for_running(args: argparse.Namespace) -> Config:
    """Load the config, and apply the options of `add_backend` to it."""
    config = load_config(args.config, args.profile)
    if args.base_image:
        config = replace(config, docker=replace(config.docker, base_image=args.base_image))
    if args.python:
        python = str(Path(args.python).absolute()) if "/" in args.python else args.python
        config = replace(config, host=replace(config.host, python=python))
    return config


def _condition(text: str) -> str:
    try:
        parse_condition(text)
    except UsageError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text
