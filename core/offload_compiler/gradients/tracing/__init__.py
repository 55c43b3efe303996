"""From Python to the tape: functions are rewritten so that every operation passes through it."""
