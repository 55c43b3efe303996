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
WATCH = words("first_serial", "directory", "sites", "kinds", "settled", "report", "is_short")
"""Of a launch. `kinds` has a byte for each site, and `settled` one for each two of them.

A work-item's serial is its number plus `first_serial`, so all lower ones are of earlier launches.
"""
CELL = words("value", "writer", "first", "second")
"""Of an element: what was last stored, and three visits. A visit is a serial, epoch and site."""
SITE_BITS, EPOCH_BITS, SERIAL_BITS = 12, 18, 33
"""An epoch counts the barriers that a work-item has passed."""

PAGE_BITS, TABLE_BITS, ADDRESS_BITS = 16, 14, 48
TABLES = 1 << ADDRESS_BITS - TABLE_BITS - PAGE_BITS
"""The directory has so many for each size of element. Each lists the cells of its pages."""
SIZES = 4
SHARED_START, SHARED_ROOM = (1 << ADDRESS_BITS) - (1 << 32), 1 << 24
"""Shared arrays are given addresses of their own, since each group's is another."""
