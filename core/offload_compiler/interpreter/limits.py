"""The errors of a kernel where Python would go on. Catching one would give a value that it has not."""


class Limit(Exception):
    pass


class TooLarge(Limit, OverflowError):
    pass


class NotAnInteger(Limit, ValueError):
    pass


class TooDeep(Limit, RecursionError):
    pass
