"""Resolves one combination to its cells, or to the reasons why it can't work."""

import sys
from collections.abc import Collection

from packaging.version import Version

from torchmatrix.model.axes import (
    AXIS_TITLES,
    DEFAULT_VARIANT,
    Axes,
    cell_id,
    in_axis_order,
    numbers,
)
from torchmatrix.model.config import BUNDLED, LATEST, Combination, Config
from torchmatrix.model.errors import UsageError
from torchmatrix.model.plan import Cell, Excluded, conflict_with_torch
from torchmatrix.plan.catalog import Catalog, TorchFacts
from torchmatrix.plan.index import Build
from torchmatrix.plan.versions import nearest, pick
from torchmatrix.system.toolkits import known_toolkits, toolkit

RUNNING_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
OLDEST_GCC = 9


class _CannotWorkError(Exception):
    """Carries the reason why a combination is left out."""


class Resolver:
    def __init__(self, config: Config, catalog: Catalog, combination: Combination) -> None:
        self._config = config
        self._catalog = catalog
        self._combination = combination
        defaults = {"cuda": BUNDLED, "cudnn": BUNDLED, "python": RUNNING_PYTHON}
        self._typed = defaults | {"variant": DEFAULT_VARIANT} | combination.axes
        self._index = self._index_url()

    def resolve(self) -> list[Cell | Excluded]:
        builds = self._catalog.builds("torch", self._index)
        releases = pick(self._typed["torch"], builds)
        if releases:
            return [entry for release in releases for entry in self._cells(release, builds)]
        if self._index != self._combination.index:
            reason = f"the index for CUDA {self._typed['cuda']} has no torch {self._typed['torch']}"
            return [_left_out(self._typed, reason)]
        raise self._unknown("torch", [build.version for build in builds])

    def _index_url(self) -> str | None:
        template, cuda = self._combination.index, self._typed["cuda"]
        if not template or "{cu}" not in template:
            return template
        if len(numbers(cuda)) != 2:
            raise self._error("cuda", f"an index with {{cu}} needs major.minor, not '{cuda}'.")
        return template.replace("{cu}", local_tag(cuda))

    def _cells(self, release: str, builds: list[Build]) -> list[Cell | Excluded]:
        axes = self._typed | {"torch": release}
        try:
            build = self._torch_build(release, builds)
            facts = self._catalog.torch_facts(build.version, axes["python"], self._index)
            axes |= self._cuda(facts)
            # Before the conflicts, so that a misspelt version is an error and not a reason.
            cudnns = self._cudnns(facts)
        except _CannotWorkError as reason:
            return [_left_out(axes, str(reason))]
        return [self._cell(axes | {"cudnn": cudnn}, build, facts) for cudnn in cudnns]

    def _cell(self, axes: Axes, build: Build, facts: TorchFacts) -> Cell | Excluded:
        axes = _concrete(axes)
        if reason := conflict_with_torch(axes, facts.bundled) or self._toolkit_conflict(axes):
            return Excluded(axes, reason)
        return Cell(
            id=cell_id(axes, self._combination.name),
            axes=axes,
            bundled=facts.bundled,
            torch_build=build.version if build.version != axes["torch"] else None,
            index=self._index,
            name=self._combination.name,
        )

    def _torch_build(self, release: str, builds: list[Build]) -> Build:
        python, asked = self._typed["python"], self._typed["torch"].partition("+")[2]
        fitting = {
            Version(build.version).local: build
            for build in builds
            if Version(build.version).public == release and build.supports(python)
        }
        if not fitting:
            raise _CannotWorkError(f"torch {release} has no wheel for Python {python}")
        if asked and asked not in fitting:
            raise _CannotWorkError(f"the index has no build {release}+{asked} of torch")
        cuda = numbers(self._typed["cuda"])
        same_major = f"cu{cuda[0]}" if cuda else "cu"
        preferred = (asked, local_tag(self._typed["cuda"]), None)
        others = sorted(fitting, key=lambda local: (str(local).startswith(same_major), local or ""))
        return fitting[next((local for local in preferred if local in fitting), others[-1])]

    def _cuda(self, facts: TorchFacts) -> Axes:
        typed, own = self._typed["cuda"], facts.bundled.get("cuda")
        if typed in (BUNDLED, own):
            return {"cuda": own or BUNDLED}
        if own is None:
            raise _CannotWorkError("this build of torch has no CUDA")
        wanted = numbers(own)[:1] if typed == LATEST else numbers(typed)
        releases = sorted({own, *known_toolkits()}, key=numbers)
        if fitting := [cuda for cuda in releases if numbers(cuda)[: len(wanted)] == wanted]:
            return {"cuda": fitting[-1]}
        raise self._unknown("cuda", releases)

    def _cudnns(self, facts: TorchFacts) -> list[str]:
        typed, own = self._typed["cudnn"], facts.bundled.get("cudnn")
        if typed in (BUNDLED, own):
            return [own or BUNDLED]
        if facts.cudnn_package is None:
            raise _CannotWorkError("this build of torch takes no cuDNN from a package")
        if releases := pick(typed, self._catalog.builds(facts.cudnn_package)):
            return releases
        majors = {numbers(cuda)[0] for cuda in known_toolkits()}
        anywhere = [b for major in majors for b in self._catalog.builds(f"nvidia-cudnn-cu{major}")]
        if not (elsewhere := pick(typed, anywhere)):
            raise self._unknown("cudnn", [build.version for build in anywhere])
        if conflict_with_torch({"cudnn": elsewhere[-1]}, facts.bundled):
            return elsewhere[-1:]  # the conflict, reported later, is the better reason
        raise _CannotWorkError(f"{facts.cudnn_package} has no release {typed}")

    def _toolkit_conflict(self, axes: Axes) -> str | None:
        gcc = int(axes["gcc"]) if "gcc" in axes else None
        if gcc is not None and gcc < OLDEST_GCC:
            return f"torch's headers need gcc {OLDEST_GCC} or newer"
        if "cuda" not in axes:
            return None
        cuda, facts, library = axes["cuda"], toolkit(axes["cuda"]), self._config.library
        if gcc and gcc > facts.highest_gcc:
            return f"nvcc {cuda} accepts gcc up to {facts.highest_gcc}, not {gcc}"
        if library and not facts.packaged:
            return f"nvcc {cuda} is not packaged; name a prebuilt `image` that has it"
        for arch in library.archs if library else ():
            if arch.removesuffix("+PTX").rstrip("af") not in facts.archs:
                return f"nvcc {cuda} cannot compile for architecture {arch}"
        return None

    def _unknown(self, axis: str, versions: Collection[str]) -> UsageError:
        typed, title = self._typed[axis], AXIS_TITLES[axis]
        if not versions:
            return self._error(axis, f"the index has no wheel of {title} for this platform.")
        hint = f"The nearest is {nearest(typed, versions)}."
        return self._error(axis, f"no release of {title} matches '{typed}'. {hint}")

    def _error(self, axis: str, problem: str) -> UsageError:
        return UsageError(f"{self._config.locate(f'{self._combination.key}.{axis}')}: {problem}")


def local_tag(cuda: str) -> str:
    return "cu" + cuda.replace(".", "")


def _concrete(axes: Axes) -> Axes:
    return in_axis_order({axis: value for axis, value in axes.items() if value != BUNDLED})


def _left_out(axes: Axes, reason: str) -> Excluded:
    return Excluded(_concrete(axes), reason)
