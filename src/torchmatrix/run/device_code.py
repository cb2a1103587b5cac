"""Finds the GPU architectures that a built library holds code for."""

import mmap
import struct
from collections.abc import Iterator
from pathlib import Path

# nvcc embeds "fat binaries": a header, then one entry for each architecture.
_MAGIC = struct.pack("<IHH", 0xBA55ED50, 1, 16)
_HEADER = struct.Struct("<8xQ")  # size of all entries
_ENTRY = struct.Struct("<4xIQ12xI")  # header size, payload size, architecture


def device_code(site: Path) -> tuple[str, ...]:
    """Return names such as `sm90`. It reads the files itself, as a cell may lack cuobjdump."""
    found: set[int] = set()
    for path in site.rglob("*"):
        if {".so", ".fatbin"} & set(path.suffixes) and path.is_file() and path.stat().st_size:
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
                found.update(_architectures(data))
    return tuple(f"sm{number}" for number in sorted(found))


def _architectures(data: mmap.mmap) -> Iterator[int]:
    start = data.find(_MAGIC, 0)
    while 0 <= start <= len(data) - _HEADER.size:
        position = start + _HEADER.size
        end = min(position + _HEADER.unpack_from(data, start)[0], len(data))
        while position + _ENTRY.size <= end:
            header_size, payload_size, architecture = _ENTRY.unpack_from(data, position)
            if header_size < _ENTRY.size:
                break
            yield architecture
            position += header_size + payload_size
        start = data.find(_MAGIC, start + _HEADER.size)
