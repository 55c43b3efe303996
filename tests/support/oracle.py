"""Runs a kernel's untouched source in CPython, with NumPy. It shares no code with offload."""

import builtins
import itertools
import math
import operator
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np


class _Group:
    """Its barrier waits for those that have not returned. Only one runs at a time."""

    def __init__(self, size):
        self.size, self.arrays, self.values = size, {}, {}
        self.turn, self._living, self._waiting, self._round = threading.Condition(), size, 0, 0

    def wait(self):
        started, self._waiting = self._round, self._waiting + 1
        self._release()
        self.turn.wait_for(lambda: self._round > started)

    def leave(self):
        self._living -= 1
        self._release()

    def _release(self):
        if self._waiting == self._living:
            self._waiting, self._round = 0, self._round + 1
            self.gathered, self.values = self.values, {}
            self.turn.notify_all()


class _StandIn(threading.local):
    """What `import offload` gives. A group's work-items are threads."""

    private = staticmethod(np.empty)

    def global_id(self, axis=0):
        return self.position[axis]

    def global_size(self, axis=0):
        return self.shape[axis]

    def local_id(self):
        return self.position[0] % self.group.size

    def barrier(self):
        self.group.wait()

    def fence(self):
        pass

    def group_sort(self, keys):
        if min(self._gathered(None)) == self.local_id():
            keys.sort()
        self.barrier()

    def shared(self, shape, dtype):
        return self.group.arrays.setdefault(sys._getframe(1).f_lasti, np.empty(shape, dtype))

    def _gathered(self, value):
        self.group.values[self.local_id()] = value
        self.barrier()
        return self.group.gathered

    def group_sum(self, value):
        return sum(self._gathered(value).values())

    def group_max(self, value):
        return max(self._gathered(value).values())

    def group_scan(self, value):
        return sum(v for at, v in self._gathered(value).items() if at <= self.local_id())

    def _update(self, combine, array, index, value):
        old = array[index]
        array[index] = combine(old, value)
        return old

    def atomic_add(self, *arguments):
        return self._update(operator.add, *arguments)

    def atomic_max(self, *arguments):
        return self._update(max, *arguments)


class Outcome(NamedTuple):
    arguments: list
    """As the kernel leaves them."""
    errors: set
    """The classes of what the work-items raised. One that raises does not stop the others."""


def run(source, shape, group, make_arguments, more_builtins=()):
    """Calls the source's `kernel` for each work-item."""
    ol, errors = _StandIn(), set()

    def load(name, *rest):
        return ol if name == "offload" else __import__(name, *rest)

    own = {**vars(builtins), **dict(more_builtins), "__import__": load}
    namespace = {"__name__": __name__, "__builtins__": own}
    exec(source, namespace)
    arguments = make_arguments(namespace)

    def work(position, together=None):
        ol.position, ol.shape, ol.group = position, shape, together
        try:
            with np.errstate(all="ignore"):
                namespace["kernel"](*arguments)
        except (LookupError, ArithmeticError, ValueError, AssertionError) as error:
            errors.add(next(k for k in type(error).__mro__ if k.__name__ in vars(builtins)))

    def take_turns(position, together):
        with together.turn:
            try:
                work(position, together)
            finally:
                together.leave()

    if group is None:
        for position in itertools.product(*map(range, shape)):
            work(position)
        return Outcome(arguments, errors)
    with ThreadPoolExecutor(group) as pool:
        for first in range(0, math.prod(shape), group):
            together = _Group(group)
            list(pool.map(take_turns, [(first + n,) for n in range(group)], [together] * group))
    return Outcome(arguments, errors)
