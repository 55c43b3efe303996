"""The errors of a kernel where Python would go on. No handler catches them."""


class Limit(Exception):
    pass


class TooLarge(Limit, OverflowError):
    pass


class NotAnInteger(Limit, ValueError):
    pass


class TooDeep(Limit, RecursionError):
    pass
