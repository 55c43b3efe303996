"""The methods of dicts, in the kernel language. A dict is a list of keys and one of values."""

from typing import Any

from offload_compiler.stdlib import hashing


def _position(keys: Any, chains: Any, key: Any) -> int:
    if (at := hashing.find(keys, chains, key)) < 0:
        raise KeyError("the dict lacks the key")
    return at


def require_unchanged(keys: Any, chains: Any, count: int) -> None:
    if len(keys) != count or hashing.count(keys, chains) != count:
        raise RuntimeError("the dict changed size during the loop")


def get_item(keys: Any, chains: Any, values: Any, key: Any) -> Any:
    return values[_position(keys, chains, key)]


def _add(keys: Any, chains: Any, values: Any, key: Any, value: Any) -> None:
    keys.append(key)
    values.append(value)
    hashing.link(keys, chains)


def set_item(keys: Any, chains: Any, values: Any, key: Any, value: Any) -> None:
    if (at := hashing.find(keys, chains, key)) < 0:
        _add(keys, chains, values, key, value)
    else:
        values[at] = value


def update(keys: Any, chains: Any, values: Any, other: Any, /) -> None:
    for key, value in other.items() if isinstance(other, dict) else other:
        set_item(keys, chains, values, key, value)


def get(keys: Any, chains: Any, values: Any, key: Any, default: Any = None, /) -> Any:
    at = hashing.find(keys, chains, key)
    return default if at < 0 else values[at]


def setdefault(keys: Any, chains: Any, values: Any, key: Any, default: Any, /) -> Any:
    if (at := hashing.find(keys, chains, key)) < 0:
        _add(keys, chains, values, key, default)
    return values[at]  # which -1 finds too


def pop(keys: Any, chains: Any, values: Any, key: Any, /, *default: Any) -> Any:
    if (at := hashing.find(keys, chains, key)) < 0:
        if not default:
            raise KeyError("the dict lacks the key")
        (value,) = default
        return value
    value = values[at]
    hashing.remove(keys, chains, at, values)
    return value


def clear(keys: Any, chains: Any, values: Any, /) -> None:
    keys.clear()
    values.clear()
    hashing.forget(chains)


METHODS = {method.__name__: method for method in (clear, get, pop, setdefault, update)}
