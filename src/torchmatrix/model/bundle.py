"""`bundle.json`: cells that were built on one machine, to be tested on another."""

from datetime import datetime

from torchmatrix.model.plan import Plan
from torchmatrix.model.record import Record
from torchmatrix.model.run import Shard


class Bundle(Record, frozen=True, kw_only=True):
    format: int = 1
    date: datetime
    commit: str | None = None
    source: str | None = None
    """A digest of the library's sources."""
    plan: Plan
    shard: Shard | None = None
    checksums: dict[str, str] = {}
    """The SHA-256 of every other file, by its path in the bundle."""
