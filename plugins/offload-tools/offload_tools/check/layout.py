"""What the checks in a kernel, their native code and Python share."""

from offload_host.abi import words

POISON = 0x9B1BDB5B
"""Each aligned four bytes of unset memory. As a float it is tiny, and as an index far out."""
COMMON_BITS = 0x3F
"""Those in which its four bytes agree."""
LEAST_RUN = 6
"""An element of under four bytes is unset only among so many bytes of poison."""

READ_SITE = words("is_reported", "least_run", "report")
"""A load that may be of unset memory."""
UNSET_READ = words("site", "base", "offset", "first_id", "second_id", "third_id")
"""What a kernel says of one. Each array that it may be of follows: base, extents and strides."""

BLOCKS = 1 << 16
BLOCK = words("start", "size", "serial", "code", "line")
"""Where poisoned memory came from. Each takes one of BLOCKS places, by a hash of its start."""
HEAP = words("malloc", "blocks", "serial")
"""`malloc` is NumPy's own."""

READS, WRITES, UPDATES = range(3)
WATCH = words("floor", "directory", "new_page", "sites", "kinds", "settled", "report")
"""Of a launch. `kinds` has a byte for each site, and `settled` one for each two of them."""

SITE_BITS, EPOCH_BITS, SERIAL_BITS = 12, 18, 33
"""A visit is a work-item's serial, its epoch and the site. An epoch counts the barriers passed.

A kernel gives its work-item's number as the serial, and `floor` is added to that. So all lower
visits are of earlier launches, and the shadow need not be cleared.
"""
SERIAL = SITE_BITS + EPOCH_BITS
LAST_EPOCH = (1 << EPOCH_BITS) - 1
CROWDED = (1 << SITE_BITS) - 1
"""An element's shadow is one word: its only visit, or one with this site if it has a CELL."""
CELL = words("value", "writer", "first", "second")
"""What was last stored, and three visits."""

ADDRESS_BITS = 48
IS_SHARED, IS_CELL = 4 << ADDRESS_BITS, 8 << ADDRESS_BITS
"""An element's key is its address over its size; above that, the size's logarithm and these."""
SHARED_ROOM = 1 << 24
"""Shared arrays take addresses so far apart in their keys, since each group's real one differs."""
PAGE_BITS, TABLE_BITS = 16, 17
TABLES = 2 * IS_CELL >> TABLE_BITS + PAGE_BITS
"""The directory lists so many. Each lists its pages, which have the shadows of elements."""
