"""The methods of dicts, in the kernel language. An entry of the table is a key and its value."""

from typing import Any

from offload_compiler.stdlib import hashing
from offload_compiler.stdlib.primitives import item_at, put_at


def key_of(entry: Any) -> Any:
    return entry[0]


def require_unchanged(table: Any, count: int) -> None:
    if len(table[0]) != count or hashing.count(table) != count:
        raise RuntimeError("the dict changed size during the loop")


def get_item(table: Any, key: Any) -> Any:
    if (at := hashing.find(table, key)) < 0:
        raise KeyError("the dict lacks the key")
    return item_at(table[0], at)[1]


def set_item(table: Any, key: Any, value: Any) -> None:
    if (at := hashing.find(table, key)) < 0:
        hashing.add(table, (key, value))
    else:
        put_at(table[0], at, (item_at(table[0], at)[0], value))


def update(table: Any, other: Any, /) -> None:
    for key, value in other.items() if isinstance(other, dict) else other:
        set_item(table, key, value)


def get(table: Any, key: Any, default: Any = None, /) -> Any:
    at = hashing.find(table, key)
    return default if at < 0 else item_at(table[0], at)[1]


def setdefault(table: Any, key: Any, default: Any, /) -> Any:
    if (at := hashing.find(table, key)) < 0:
        hashing.add(table, (key, default))
        at = len(table[0]) - 1
    return item_at(table[0], at)[1]


def pop(table: Any, key: Any, /, *default: Any) -> Any:
    if (at := hashing.find(table, key)) < 0:
        if not default:
            raise KeyError("the dict lacks the key")
        (value,) = default
        return value
    value = item_at(table[0], at)[1]
    hashing.remove(table, at)
    return value


METHODS = {method.__name__: method for method in (hashing.clear, get, pop, setdefault, update)}
