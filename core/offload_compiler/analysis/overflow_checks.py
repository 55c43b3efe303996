"""The checks that are there for overflow."""

from offload_compiler import ir


def overflow_test_in(condition: ir.Value) -> ir.Op | None:
    """A test for overflow that holds wherever the condition does."""
    if (source := condition.source) is None or source.name in ir.OVERFLOW_TESTS:
        return source
    found = map(overflow_test_in, source.args if source.name == "and" else ())
    return next(filter(None, found), None)


def checks_overflow(op: ir.Op) -> bool:
    return op.name == "check" and overflow_test_in(op.args[0]) is not None
