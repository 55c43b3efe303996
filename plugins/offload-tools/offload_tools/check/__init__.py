"""`offload check`: finds races and reads of unset memory, in compiled kernels as they run.

New memory is filled with a poison, and each load is compared with it. Accesses that no proof clears
of a race are noted in shadow memory, and their launches run on one thread.
"""
