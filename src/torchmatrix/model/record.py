"""The base of every record."""

import msgspec


class Record(msgspec.Struct, frozen=True):
    """An immutable value that reads from and writes to JSON."""
