"""Applies a profile to the file, and returns the checked config."""

from pathlib import Path
from typing import Any

import msgspec

from torchmatrix.config.document import read_document
from torchmatrix.config.shape import fit
from torchmatrix.config.values import check_values
from torchmatrix.model.config import DEFAULT_PROFILE, Config, Settings
from torchmatrix.model.errors import UsageError, suggest


class _File(Settings, frozen=True):
    profiles: dict[str, Settings] = {}


def load_config(path: Path, profile: str = DEFAULT_PROFILE) -> Config:
    """Every profile is checked, so that a slip in the nightly's shows before the night."""
    document = read_document(path)
    try:
        base = fit(document, msgspec.inspect.type_info(_File), "")
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    profiles = {DEFAULT_PROFILE: {}} | base.pop("profiles", {})
    variants = [name for table in (base, *profiles.values()) for name in table.get("variants", {})]
    configs = {
        name: check_values(_apply(base, overrides, path, name), variants)
        for name, overrides in profiles.items()
    }
    if profile not in configs:
        raise UsageError(f"{path}: there is no profile '{profile}'. {suggest(profile, configs)}")
    return configs[profile]


def _apply(base: dict[str, Any], overrides: dict[str, Any], path: Path, profile: str) -> Config:
    inherited = base if profile == DEFAULT_PROFILE else base | {"include": []}
    settings = msgspec.convert(_merge(inherited, overrides), Settings)
    return Config(**msgspec.structs.asdict(settings), file=path, profile=profile)


def _merge(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: _merge(base.get(key, {}), value) if isinstance(value, dict) else value
        for key, value in overrides.items()
    }
