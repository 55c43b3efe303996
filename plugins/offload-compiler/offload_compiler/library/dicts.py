"""The methods of dicts, in the kernel language. A dict is a list of keys and one of values."""

from typing import Any

from offload_compiler.library import sequences


def _position(keys: Any, key: Any) -> int:
    if (at := sequences.find(keys, key)) < 0:
        raise KeyError("the dict lacks the key")
    return at


def item_at(items: Any, position: int) -> Any:
    return items[position]


def get_item(keys: Any, values: Any, key: Any) -> Any:
    return values[_position(keys, key)]


def set_item(keys: Any, values: Any, key: Any, value: Any) -> None:
    if (at := sequences.find(keys, key)) < 0:
        keys.append(key)
        values.append(value)
    else:
        values[at] = value


def get(keys: Any, values: Any, key: Any, default: Any = None, /) -> Any:
    at = sequences.find(keys, key)
    return default if at < 0 else values[at]


def setdefault(keys: Any, values: Any, key: Any, default: Any, /) -> Any:
    if key not in keys:
        set_item(keys, values, key, default)
    return get_item(keys, values, key)


def pop(keys: Any, values: Any, key: Any, /, *default: Any) -> Any:
    if default and key not in keys:
        (value,) = default
        return value
    at = _position(keys, key)
    keys.pop(at)
    return values.pop(at)


def clear(keys: Any, values: Any, /) -> None:
    keys.clear()
    values.clear()


METHODS = {method.__name__: method for method in (clear, get, pop, setdefault)}
