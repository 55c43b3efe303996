"""What kernels from the shared GPU lowering and their launches agree on.

A kernel takes only the parameters that it uses. Its facts list them, each as a source and a format.
A source is one of the names below, or the position of a parameter of the IR. A format is "q" or "i"
for an integer of 64 or 32 bits, "f" or "d" for a float, or "P" for a pointer.
"""

SIZE, GROUP_SIZE, FIRST_GROUP = "size", "group_size", "first_group"
"""Each is followed by an axis. A launch that is over a device's limits runs in several parts."""
FAULT, TAG, MESSAGES = "fault", "tag", "messages"

WORD = 8

FAULT_WORDS = 35
CLAIMED, FAULT_TAG, FAULT_SITE, FAULT_VALUES = range(4)
"""The first work-item to fail claims the record, which starts as zeros."""
FAULT_SIGNAL = FAULT_WORDS
"""If a kernel's facts say that it `signals`, it then also sets the word whose address is here."""

MESSAGE_WORDS = 1 << 21
CURSOR, DROPPED, FIRST_MESSAGE = range(3)
"""A message is its site, its number of values, and the values. After the last, a site of -1."""

ARENA, ARENA_SIZE = "arena", "arena_size"
"""The buffer that a kernel allocates from. Ahead of its first block it starts as zeros: the bytes
that have been taken, and then for each class of size the tops of so many stacks."""
ARENA_CLASSES, ARENA_STACKS, ARENA_FIRST_STACK = 128, 512, 256
ARENA_FIRST_BLOCK = ARENA_FIRST_STACK + ARENA_CLASSES * ARENA_STACKS * WORD
ARENA_ALLOWANCE, ARENA_OVERHEAD = 512, 64
"""The bytes that a work-item may allocate before it looks for dead blocks; and the most that a
block takes beyond five quarters of its size."""
