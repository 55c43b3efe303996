"""Judges a launch by its kernel's footprint: which updates must be atomic, and whether it races.

The compiler writes the `footprint`. `judge` sees how a launch's arrays lie (`placement`), and asks
about each two accesses that may conflict (`conflicts`). `encoding` turns the question into integer
constraints for the `solver`, whose "no" is a proof. Its "yes" is only a candidate, which `witness`
confirms by `evaluation`. None of it needs the compiler, so it serves fat images too.
"""
