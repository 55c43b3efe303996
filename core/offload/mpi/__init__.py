"""MPI, through mpi4py: communicators whose buffer calls take any Array or view."""

from offload.mpi.communicator import wrap

__all__ = ["wrap"]
