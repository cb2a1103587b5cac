"""`torchmatrix run`"""

import argparse
from pathlib import Path

from torchmatrix.cli import options
from torchmatrix.cli.display import show_progress, show_verdict
from torchmatrix.model.errors import Exit, UsageError
from torchmatrix.pipeline.judging import judge_folder
from torchmatrix.pipeline.matrix import run_matrix
from torchmatrix.pipeline.options import RunOptions
from torchmatrix.pipeline.reporting import write_reports
from torchmatrix.results import load_results
from torchmatrix.system import interrupt


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "torchmatrix run [OPTIONS] [-- PYTEST ARGS]"
    parser.set_defaults(pytest_args=())
    options.add_config(parser)
    options.add_selection(parser)
    parser.add_argument(
        "--test", action="append", default=[], metavar="ID", help="only this test; may be repeated"
    )
    options.add_backend(parser)
    baseline = parser.add_mutually_exclusive_group()
    baseline.add_argument("--baseline", type=Path, metavar="RUN", help="results to compare with")
    baseline.add_argument(
        "--baseline-ref", metavar="REF", help="rerun what fails at the merge base with REF"
    )
    parser.add_argument("--out", type=Path, metavar="RUN", help="default: reports/<run id>")
    parser.add_argument(
        "--resume", action="store_true", help="keep the finished cells of --out or the latest run"
    )


def execute(args: argparse.Namespace) -> Exit:
    config = options.config_for_running(args)
    baseline = _checked_baseline(args.baseline, args.out) if args.baseline else None
    chosen = RunOptions(
        backend=args.backend,
        where=args.where,
        cells=tuple(args.cell),
        tests=tuple(args.test),
        pytest_args=args.pytest_args,
        out=args.out,
        resume=args.resume,
        baseline_ref=args.baseline_ref,
    )
    # Until the reports are written: a supervisor often sends a second signal.
    with interrupt.deferred():
        with show_progress() as progress:
            folder = run_matrix(config, chosen, progress)
        verdict, run = judge_folder(folder, baseline)
        write_reports(folder, verdict, run, args.baseline_ref)
    show_verdict(verdict, run, folder)
    return verdict.exit_status


def _checked_baseline(baseline: Path, out: Path | None) -> Path:
    """Read it before any cell runs, and before `reports/latest` moves on."""
    load_results(baseline)
    if out and baseline.resolve().is_relative_to(out.resolve()):
        raise UsageError(f"The run would overwrite its baseline, {baseline}. Choose another --out.")
    return baseline.resolve()
