"""Which schedules a kernel could have, and which it starts with."""
