"""Where and when a work-item touches memory that others can reach, as a function of the launch.

Terms go by their number, and a term's arguments come before it. Beside arithmetic, they are:

name          info            arguments      value
const         the number
word          its position                   one of the parameters of the kernel's IR
global_id...  the axis                       as the function of that name
round         the loop                       how many of its rounds are over
reached       the loop                       whether none of those left the loop
carried       loop, number                   a variable of the loop, at the start of this round
after         the loop        a term         that term in the round that leaves the loop
index         may it wrap     index, extent  the index, counted from the start
wrap          bits, is signed a term         what such an integer holds of it
float         ufunc, dtype    its operands   an operation on floats, or from them
load          array, changes, offset         an element. `changes`: the kernel writes the array.
              an epoch                       Stores may lie between two epochs
group         a serial        a term         a group's sum, least or greatest of it
mix           a serial        any terms      some function of those
unknown       a serial                       anything, and not the same for two work-items
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

READ, WRITE, UPDATE, ATOMIC = "reads", "writes", "updates", "atomically changes"
EXCLUSIVE = "changes"
"""Any change of an element that no other work-item may touch, whatever the data."""
SUM, PRODUCT, EXTREME, BITS = "add", "multiply", "extreme", "bits"
"""The families of updates. Within one, their order does not count."""
FIRST_ROUND = -1

LOCAL, GROUP, DATA, PRIVATE = 1, 2, 4, 8
"""What a term varies with: the place in the group, the group, what no launch's sizes and scalars
tell, and what two work-items never agree on. Higher bits are for loops."""
_OWN = {"global_id": LOCAL | GROUP, "local_id": LOCAL, "group_id": GROUP}
_OWN |= {"load": DATA, "group": DATA | GROUP, "mix": DATA, "unknown": DATA | PRIVATE}
OPAQUE = ("load", "group", "mix", "unknown")
"""The terms whose values no launch tells."""


class Term(NamedTuple):
    name: str
    info: Any
    args: Sequence[int]


class Loop(NamedTuple):
    goes_on: int
    """Whether this round reaches its end."""
    is_convex: bool
    """Whether the rounds between two that go on do so too."""
    rounds: int | None
    """How many go on, if there is a formula."""
    carried: Sequence[Sequence[int]]
    """Each variable's first value, and that for the next round."""


class Interval(NamedTuple):
    """A barrier that may be the last one before an access."""

    barrier: int
    lags: Sequence[Sequence[int]]
    """For some loops: how many rounds ago that was, or FIRST_ROUND if before the loop."""


class Access(NamedTuple):
    kind: str
    array: int
    """The position of its pointer among the words. Negative for shared memory."""
    size: int
    offset: int
    guard: int
    """Whether the work-item gets here."""
    passed: int
    """Whether it has passed the checks on its way."""
    loops: Sequence[int]
    value: int | None
    """What a plain store stores; or an update that may well leave its element as it is."""
    update: int | None
    """Its number among the kernel's updates."""
    operator: str
    """Of an atomic; or an update's family."""
    absorbing: int | None
    """The value that an update leaves as it is, whatever its operand: 0 for `&=`."""
    owner: int | None
    """Two accesses of an array that have the same one pick their elements by the work-item's own
    ids, along the same axes."""
    intervals: Sequence[Interval]
    stamp: int
    """Tells one passing of a barrier from another: the last before this access."""
    acquires: bool
    """Whether an atomic's result may have made the work-item wait before it."""
    releases: bool
    """Whether an atomic may tell others of it."""
    where: Sequence[Any]
    """Its file, its line, and the text there."""


class Footprint:
    def __init__(
        self, terms: Sequence[Term], loops: Sequence[Loop], accesses: Sequence[Access]
    ) -> None:
        self.terms, self.loops, self.accesses = terms, loops, accesses
        self.varies = [0] * len(terms)
        """For each term, a mask of LOCAL and its kin."""
        self.words = [0] * len(terms)
        """For each term, a mask of the words that it reads, other than to get at data."""
        self._carried: dict[int, list[tuple[int, Sequence[int]]]] = {}
        while self._spread():
            pass

    def _spread(self) -> bool:
        has_changed = False
        for number, (name, info, _) in enumerate(self.terms):
            varies, words = _OWN.get(name, 0), 1 << info if name == "word" else 0
            for source in sources_of(self.terms[number], self.loops):
                varies, words = varies | self.varies[source], words | self.words[source]
            words *= name not in OPAQUE
            if name in ("round", "reached", "carried"):
                varies |= bit_of(info[0] if name == "carried" else info)
            elif name == "after":
                varies &= ~bit_of(info)
            elif name == "group":
                varies &= ~(LOCAL | PRIVATE)
            elif name == "load" and info[1]:
                varies |= PRIVATE
            has_changed |= (varies, words) != (self.varies[number], self.words[number])
            self.varies[number], self.words[number] = varies, words
        return has_changed and bool(self.loops)

    def carried_by(self, loop: int) -> list[tuple[int, Sequence[int]]]:
        """The terms of its variables that follow from the launch, with their first and next."""
        if loop not in self._carried:
            self._carried[loop] = [
                (number, self.loops[loop].carried[info[1]])
                for number, (name, info, _) in enumerate(self.terms)
                if name == "carried" and info[0] == loop and not self.varies[number] & DATA
            ]
        return self._carried[loop]

    def dumps(self) -> str:
        return json.dumps([self.terms, self.loops, self.accesses], separators=(",", ":"))

    @classmethod
    def loads(cls, text: str) -> "Footprint":
        terms, loops, rows = json.loads(text)
        accesses = [Access(*row) for row in rows]
        accesses = [a._replace(intervals=[Interval(*i) for i in a.intervals]) for a in accesses]
        return cls([Term(*row) for row in terms], [Loop(*row) for row in loops], accesses)


def bit_of(loop: int) -> int:
    return PRIVATE << 1 + loop


def sources_of(term: Term, loops: Sequence[Loop]) -> Iterator[int]:
    """The terms that its value depends on."""
    yield from term.args
    if term.name == "carried":
        yield from loops[term.info[0]].carried[term.info[1]]
    elif term.name in ("reached", "after"):
        loop = loops[term.info]
        yield loop.goes_on
        yield from () if loop.rounds is None else (loop.rounds,)
