"""Timing corrects a kernel's first schedule.

The pool adds up how long a kernel has run. Once that would repay it, `tuner` has another process
compile the `candidates` from the kernel's `recipe`. Native code then tries them on the program's
own launches, and `trials` picks the winner for each kind of launch.
"""
