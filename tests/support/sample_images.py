"""Images that nvcc and clang built, with what the vendors' tools say of them."""

import json
import struct
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[1] / "images" / "data"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def sample(name):
    return (FOLDER / name).read_bytes()


def bundle(entries):
    """A plain clang bundle of {id: contents}."""
    offset = 32 + sum(24 + len(name) for name in entries)
    table = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(entries))
    for name, contents in entries.items():
        table += struct.pack("<QQQ", offset, len(contents), len(name)) + name.encode()
        offset += len(contents)
    return table + b"".join(entries.values())


def fatbin(*entries):
    """Of (kind, sm, payload, flags, plain size)."""
    body = b""
    for kind, sm, payload, flags, size in entries:
        padded = payload + bytes(-len(payload) % 8)
        fields = (kind, 64, len(padded), len(payload) * bool(flags), 0, 8, sm, flags, size)
        body += struct.pack("<H2xIQI4xHHI8xQ8xQ", *fields) + padded
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body
