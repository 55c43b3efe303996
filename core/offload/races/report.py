"""The words for a race: who does what on which line, and the cure."""

from collections.abc import Mapping

from offload.errors import RaceError
from offload.races.footprint import READ, WRITE, Access, Footprint
from offload.races.placement import Footing
from offload.races.witness import Witness

Named = tuple[str, Footing]
"""An argument's name, and the array at the address that the witness counts from."""


def race_error(
    kernel: str, footprint: Footprint, race: Witness, arrays: Mapping[int, Named], group: object
) -> RaceError:
    accesses = [footprint.accesses[number] for number in race.pair]
    lines = [f"{kernel} has a race, so its result would depend on the order of its work-items"]
    for access, ids, address in zip(accesses, race.ids, race.addresses, strict=True):
        element = "an element of a shared array"
        if access.array >= 0:
            name, placed = arrays[access.array]
            index = ", ".join(map(str, placed.index_at(address - placed.start)))
            element = f"{name}[{index or '()'}]"
        elif len(lines) > 1:
            element = "the same element"
        filename, line, text = access.where
        who = ids[0] if len(ids) == 1 else ids
        lines += [f"{filename}:{line}: work-item {who} {access.kind} {element}", f"    {text}"]
    lines.append(_cure(accesses[0], accesses[1], arrays, _are_of_one_group(race, group)))
    return RaceError("\n".join(line for line in lines if line.strip()))


def _are_of_one_group(race: Witness, group: object) -> bool:
    if not isinstance(group, tuple):
        return False
    return all(a // size == b // size for a, b, size in zip(*race.ids, group, strict=True))


def _cure(first: Access, second: Access, arrays: Mapping[int, Named], are_together: bool) -> str:
    kinds = {first.kind, second.kind}
    if first.array != second.array:
        one, other = (arrays[access.array][0] for access in (first, second))
        return f"the arguments {one!r} and {other!r} overlap; pass a copy as one of them"
    if first.array >= 0 and not (named := arrays[first.array])[1].has_elements_apart():
        name, placed = named
        return (
            f"the elements of {name!r} overlap, since its strides are {placed.strides}; pass an "
            "array that has memory for each"
        )
    if first is second or (kinds == {WRITE} and first.array >= 0):
        return (
            "give each work-item an element of its own, let only one of them store, or combine "
            "the values with += or min or max"
        )
    if first.array < 0:
        return "put ol.barrier() between the two"
    barrier = ", or put ol.barrier() between the two" * are_together
    if kinds == {READ, WRITE}:
        return f"read from one array and write to another{barrier}"
    if READ in kinds:
        return f"read it in a later launch, or use what ol.atomic_add() returns{barrier}"
    return f"set it before the launch{barrier}"
