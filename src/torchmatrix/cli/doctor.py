"""`torchmatrix doctor`"""

import argparse
import os
import textwrap

from torchmatrix.adopt.checkup import check_machine
from torchmatrix.cli import options
from torchmatrix.config import load_config
from torchmatrix.model.errors import Exit
from torchmatrix.model.secrets import redactor
from torchmatrix.report.text import inert

_INDENT = " " * 18


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)


def execute(args: argparse.Namespace) -> Exit:
    has_config = args.config.exists() or args.config != options.DEFAULT_CONFIG
    config = load_config(args.config, args.profile) if has_config else None
    redact = redactor(config.secrets if config else os.environ)
    status = Exit.OK
    for check in check_machine(config):
        mark = "ok" if not check.remedy else "BROKEN" if check.vital else "note"
        text = inert(redact("\n".join(filter(None, (check.found, check.remedy)))))
        print(f"{mark:8}{check.subject:10}{textwrap.indent(text, _INDENT).lstrip()}", flush=True)
        status = Exit.INCOMPLETE if check.vital else status
    return status
