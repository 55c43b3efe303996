"""The fast path: native code that repeats a launch, with the core's checks and none of its Python.

The core's general path launches a call and shows it here. `plan` makes a table of checks from it,
`binding` ties that to a grid and a place, and `native` runs the checks and launches. A call that
fails one goes back to the general path. `library` gets the native code without making anyone wait.
"""
