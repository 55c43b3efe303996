"""Show or empty the cache of compiled kernels.

offload cache --clear

That is always safe: kernels are compiled again. OFFLOAD_CACHE names the folder.
"""

import argparse

from offload.cache import Cache
from offload.cli.output import format_size, print_json
from offload.errors import SettingsError
from offload.settings import read_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="delete every compiled kernel")


def run(arguments: argparse.Namespace) -> int:
    cache = Cache(read_settings().cache)
    if arguments.clear:
        try:
            cache.clear()
        except OSError as error:
            raise SettingsError(f"cannot empty {cache.folder}: {error.strerror}") from None
    sizes = [status.st_size for status in cache.files().values()]
    if arguments.json:
        report = {"entries": len(sizes), "bytes": sum(sizes), "limit_bytes": cache.size_limit}
        print_json({"folder": cache.folder, **report})
    else:
        used = f"{format_size(sum(sizes))} of {format_size(cache.size_limit)}"
        print(f"{cache.folder}: {len(sizes)} entries, {used}")
    return 0
