"""Keeps what is compiled for a GPU in the folder that OFFLOAD_DUMP names."""

import hashlib
import os
from collections.abc import Mapping

DUMP_VARIABLE = "OFFLOAD_DUMP"


def dump(code: bytes, by_suffix: Mapping[str, bytes]) -> None:
    if folder := os.environ.get(DUMP_VARIABLE):
        os.makedirs(folder, exist_ok=True)
        stem = os.path.join(folder, hashlib.sha256(code).hexdigest()[:16])
        for suffix, contents in by_suffix.items():
            with open(partial := f"{stem}.{os.urandom(8).hex()}", "wb") as file:
                file.write(contents)
            os.replace(partial, f"{stem}.{suffix}")
