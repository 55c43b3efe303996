"""What bytecode tells without the source: a function's identity, and the names that it reads."""

import dis
import functools
import types
from collections.abc import Iterator

Chain = tuple[str, ...]
"""A name and the attributes read from it, such as ("config", "grid", "step")."""


def is_temporary(name: str) -> bool:
    """Import hooks that rewrite `assert`, as pytest's does, add names that no source could have."""
    return name.startswith("@")


@functools.lru_cache(maxsize=1024)
def read_code(code: types.CodeType, filename: str) -> tuple[str, tuple[Chain, ...]]:
    """The code's fingerprint, and the chains that it reads. Equal code may lie in two files."""
    text = repr((filename, *map(_fingerprint, nested_code(code))))
    chains = (chain for each in nested_code(code) for chain in _chains(each, code.co_freevars))
    return text, tuple(dict.fromkeys(chains))


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    """It, and that of the functions and comprehensions in it."""
    yield code
    for item in code.co_consts:
        if isinstance(item, types.CodeType):
            yield from nested_code(item)


def _fingerprint(code: types.CodeType) -> object:
    constants = [c.co_name if isinstance(c, types.CodeType) else c for c in code.co_consts]
    names = (code.co_name, code.co_names, code.co_varnames, code.co_cellvars, code.co_freevars)
    signature = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags)
    places = (code.co_firstlineno, code.co_linetable, code.co_exceptiontable)
    return code.co_code, constants, names, signature, places


def _chains(code: types.CodeType, captured_cells: tuple[str, ...]) -> Iterator[Chain]:
    chain: Chain = ()
    temporaries: dict[str, Chain] = {}
    for instruction in dis.get_instructions(code):
        operation, operand = instruction.opname, instruction.argval
        if operation in ("EXTENDED_ARG", "NOP"):
            continue
        if chain and operation in ("LOAD_ATTR", "LOAD_METHOD"):
            if instruction.is_jump_target:  # as in (a if c else b).x
                yield chain
            chain += (operand,)
            continue
        if chain:
            yield chain
        operands = operand if isinstance(operand, tuple) else (operand,)
        if operation.startswith("STORE_FAST") and is_temporary(operands[0]):
            temporaries[operands[0]] = chain
        if operation == "LOAD_GLOBAL" or (operation == "LOAD_DEREF" and operand in captured_cells):
            chain = () if is_temporary(operand) else (operand,)
        else:
            chain = temporaries.get(operands[-1], ()) if "LOAD_FAST" in operation else ()
