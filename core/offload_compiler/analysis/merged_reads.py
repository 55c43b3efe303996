"""Under which condition the load of an update is also a read.

In `a[k] += 1` and then `if c: seen = a[k]`, one load serves both, and only those for which `c`
holds may not share the element.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from offload.races.footprint import Loop
from offload_compiler import ir
from offload_compiler.analysis.terms import Terms
from offload_compiler.analysis.updates import Escapes
from offload_compiler.analysis.uses import pure_operands
from offload_compiler.analysis.value_terms import ValueTerms


class Place(NamedTuple):
    around: Sequence[ir.Loop]
    active: int
    """Whether a work-item that started the innermost one's round, or the kernel, gets here."""


class MergedReads:
    def __init__(
        self,
        terms: Terms,
        values: ValueTerms,
        places: Mapping[ir.Statement, Place],
        loops: Mapping[ir.Loop, Loop],
    ) -> None:
        """`places` has the statements in their order."""
        self._terms, self._values, self._places, self._loops = terms, values, places, loops

    def condition(self, load: ir.Op, escapes: Escapes) -> int:
        """True if the data decide it, so that the race can still be shown."""
        terms, around = self._terms, self._places[load].around

        @functools.cache
        def is_made_of_it(value: ir.Value) -> int:
            if value not in escapes.values:
                return terms.false
            match value.source:
                case ir.Op(name="select", args=[test, *arms]) if test not in escapes.values:
                    return terms.select(self._values[test], *map(is_made_of_it, arms))
                case ir.Op(name="and", args=[test, rest]) if test not in escapes.values:
                    guard = self._values[test] if value.type.is_bool else terms.true
                    return terms.both(guard, is_made_of_it(rest))
            return any_of(operands) if (operands := pure_operands(value)) else terms.true

        def any_of(values: Sequence[ir.Value]) -> int:
            return functools.reduce(terms.either, map(is_made_of_it, values), terms.false)

        def reads(reader: ir.Statement) -> int:
            is_check = isinstance(reader, ir.Op) and reader.name == "check"  # the rest it reports
            place, uses = self._places[reader], any_of(ir.inputs(reader)[: 1 if is_check else None])
            if isinstance(reader, ir.Loop) and reader in around:
                return terms.both(self._loops[reader].goes_on, uses)
            if inner := place.around[len(around) :]:
                return self._places[inner[0]].active
            if isinstance(reader, ir.Loop):
                return place.active
            if isinstance(reader, ir.Jump) and reader.when and reader.when not in escapes.values:
                uses = terms.both(self._values[reader.when], uses)
            return terms.both(place.active, uses)

        readers = filter(escapes.readers.__contains__, self._places)
        found = functools.reduce(terms.either, map(reads, readers), terms.false)
        return terms.true if terms.has_data(found) else found
