"""Memory at run time: what becomes of the allocations that `placement` leaves.

A work-item keeps a list of its blocks. When it has allocated enough since the last time, it marks
those that its live pointers reach, and gives the rest back to a *supply*; at its end it gives back
all. Only the supply differs among targets. All of it is IR, so an emitter prints it like any other.
"""
