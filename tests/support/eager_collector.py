"""Makes the host collect at every allocation and spoil what it frees, so a lost block shows.

python tests/support/eager_collector.py FIRST_SEED COUNT
"""

import contextlib
import sys
import tempfile

import pytest

import against_python
import offload as ol
from offload_compiler.arena import collector, lowering
from offload_host.passes import arena


class _Spoiling(type(arena._SUPPLY)):
    least_allowance = 0

    def release(self, code, words, address, size):
        with code.counting(0, size, 8) as offset:
            address[offset] = 0x5A5A5A5A5A5A5A5A
        super().release(code, words, address, size)


@contextlib.contextmanager
def collecting_eagerly(*, with_frames):
    """Every block is in the arena. `with_frames`: every live pointer is noted in the frame."""
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as cache:
        patch.setenv("OFFLOAD_CACHE", cache)
        patch.setenv("OFFLOAD_DISABLE_PASSES", "placement")
        patch.setattr(arena, "_SUPPLY", _Spoiling())
        patch.setattr(collector, "_WORTH_A_MARK", -(1 << 40))
        patch.setattr(lowering, "_MOST_MARKS", 0 if with_frames else 1000)
        with ol.init():
            yield


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for with_frames in (False, True):
        with collecting_eagerly(with_frames=with_frames):
            for seed in range(first + with_frames, first + count, 2):
                print(seed, against_python.check(seed), flush=True)
