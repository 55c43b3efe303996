"""The array level of the IR: operations on whole arrays, as nests of counted loops with a role.

    %y: global pointer = allocate<...> %bytes, 0
    block1:
      map %i: int64 from 0 to %n:
        leave block1() if done
        %1: float64 = load (%x + 0)[%i of %n by 8]
        %2: float64 = neg %1
        store (%y + 0)[%i of %n by 8], %2
        again()

| role | for each index, in C's order, it |
|---|---|
| `map` | gives the element of a new array, with the stores that end its innermost round |
| `filter` | may give the next element of a new array, at the count that it carries |
| `reduce` | carries values to the next |
| `assign` | writes to an array that was there before. Nothing else that it reads overlaps that |

Each axis is a block that holds only its loop, and is left only when that is done. The next axis
ends the round. A pass that knows nothing of roles sees plain loops, which mean the same.
"""

from collections.abc import Iterator

from offload_compiler.ir.nodes import Address, Block, Const, For, Jump, Op, Statement, walk

MAP, FILTER, REDUCE, ASSIGN = ROLES = ("map", "filter", "reduce", "assign")


def axis_in(statement: Statement) -> For | None:
    """The loop, if it is the block of one that has a role."""
    match statement:
        case Block(body=[For() as loop]) if loop.role:
            return loop
    return None


def axes_from(loop: For) -> list[For]:
    """It, and the axes of the same operation within it."""
    inner = axis_in(loop.body[-1])
    return [loop, *axes_from(inner)] if inner is not None and inner.role == loop.role else [loop]


def final_stores(loop: For) -> list[Op]:
    """Those at its counter into new arrays, which a map's innermost axis gives its element by."""
    stores = (each for each in loop.body if isinstance(each, Op) and each.name == "store")
    return [
        store
        for store in stores
        if loop.counter in Address.of(store).indices
        and (made := store.args[0].source) is not None
        and made.name == "allocate"
    ]


def broken_rule(block: Block) -> str:
    """What is wrong with the loops that have a role, directly in this block, if anything."""
    loops = (each for each in block.body if isinstance(each, For) and each.role)
    return next((problem for loop in loops for problem in _problems(block, loop)), "")


def _problems(block: Block, loop: For) -> Iterator[str]:
    name = f"an axis of a {loop.role}"
    if loop.role not in ROLES:
        yield f"a loop has the unknown role {loop.role}"
    if not (isinstance(loop.start, Const) and loop.start.value == 0 and loop.step == 1):
        yield f"{name} must count from 0 by 1"
    exits = [each for each in walk(block.body) if isinstance(each, Jump) and each.target is block]
    if axis_in(block) is None or exits != loop.body[:1]:
        yield f"{name} must have a block of its own, and leave it only at the start of a round"
    if loop.role == MAP and loop.params:
        yield "a map carries nothing from one element to the next"
    is_innermost = loop.nexts is not None and axes_from(loop) == [loop]
    if loop.role == MAP and is_innermost and loop.body[-1] not in final_stores(loop):
        yield "a map must end by storing its element in a new array"
