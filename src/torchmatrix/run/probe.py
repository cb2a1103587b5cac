"""Looks at what is really in a cell, and holds it against the cell's label."""

from pathlib import Path

import msgspec

from torchmatrix.model.axes import AXIS_TITLES, Axes, major_minor, numbers
from torchmatrix.model.conditions import Term
from torchmatrix.model.environment import Environment
from torchmatrix.model.errors import UnavailableError
from torchmatrix.model.record import Record
from torchmatrix.run.diagnosis import describe_ending, python_error
from torchmatrix.run.job import INCELL, bytecode_folder, python_variables
from torchmatrix.system.log import StageLog


class Observation(Record, frozen=True, kw_only=True):
    """What torchmatrix_cell/probe.py writes."""

    versions: dict[str, str]
    packages: dict[str, str]
    gpu_name: str | None = None
    cudnn_files: tuple[str, ...] = ()
    cudnn_problem: str | None = None
    torch_files: dict[str, int] = {}
    """When each native library changed, which tells apart two builds of one version."""
    import_error: str | None = None

    def observed(self, compiles_cuda: bool) -> dict[str, str]:
        cuda = self.versions.get("nvcc" if compiles_cuda else "torch_cuda")
        return self.versions | ({"cuda": major_minor(cuda)} if cuda else {})

    def axes(self, compiles_cuda: bool) -> Axes:
        found = self.observed(compiles_cuda)
        axes = {axis: found[axis] for axis in ("torch", "cuda", "cudnn") if axis in found}
        # The library knows three components of its version, its wheel all four.
        for name, version in self.packages.items():
            if name.startswith("nvidia-cudnn") and version.startswith(f"{found.get('cudnn')}."):
                axes["cudnn"] = version
        return axes | {"python": major_minor(found["python"])}


def probe(
    environment: Environment,
    variables: dict[str, str],
    log: StageLog,
    site: Path | None = None,
    module: str | None = None,
) -> Observation:
    out = log.scratch / "observation.json"
    out.unlink(missing_ok=True)
    argv = [environment.python, "-m", "torchmatrix_cell.probe", str(out)]
    argv += [f"--site={site}", f"--module={module}"] if site and module else []
    finished = log.run(
        environment.launch,
        argv,
        variables,
        reads=[INCELL, *([site] if site else [])],
        writes=[bytecode_folder(environment)],
    )
    if finished.ending.timed_out:
        problem = f"The import hung for {log.limit:g} s."
    else:
        problem = python_error(finished.output) or f"Python {describe_ending(finished.ending)}."
    try:
        observation = msgspec.json.decode(out.read_bytes(), type=Observation)
    except (OSError, msgspec.DecodeError):
        raise UnavailableError(f"torch itself does not work in this cell: {problem}") from None
    return (
        observation if finished.ok else msgspec.structs.replace(observation, import_error=problem)
    )


def probe_bare(environment: Environment, log: StageLog) -> Observation:
    """Probe the environment alone, without a library or a variant."""
    return probe(environment, python_variables(environment, environment.variables), log)


def mismatches(labels: Axes, observation: Observation, compiles_cuda: bool) -> list[str]:
    """Return a sentence for each way in which the cell is not what its label says."""
    observed = observation.observed(compiles_cuda)
    sentences = []
    for axis in ("torch", "cuda", "cudnn", "python", "gcc"):
        if axis not in labels:
            continue
        found = [observed.get(axis, "none")]
        if axis == "cuda" and not compiles_cuda:  # tests may compile with the toolkit
            found.append(observed.get("nvcc", "none"))
        label = Term(axis, "==", ".".join(map(str, numbers(labels[axis])[:3])))
        if not any(label.holds({axis: value}) for value in found):
            title = AXIS_TITLES[axis]
            sentences.append(f"The label says {title} {labels[axis]}, but found {found[0]}.")
    if len(observation.cudnn_files) > 1:
        sentences.append(f"Two cuDNNs are loaded: {' and '.join(observation.cudnn_files)}.")
    return [*sentences, *filter(None, [observation.cudnn_problem])]
