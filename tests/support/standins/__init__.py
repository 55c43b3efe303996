"""Stand-ins for libcuda.so.1 and libamdhip64.so, so that the real bindings can run with no GPU.

Each is a C library made from the vendor's own header, which hands every call to a strict model in
Python. The model runs nothing until it is waited for, and keeps device memory out of the host's
reach. It checks driver calls, argument layout and the logic of our code; not a GPU's rounding,
memory ordering or machine code.

STANDIN_FAULT makes it misbehave as a bug of ours would: "barrier", "wait" or "offset".
"""
