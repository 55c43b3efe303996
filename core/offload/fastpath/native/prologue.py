"""`offload.runtime.prologue`, as native code runs it."""

from typing import Any

import numpy as np

from offload.fastpath.layout import MOST_WORDS, STEP, STEPS
from offload_compiler.api.bits import bitcast
from offload_compiler.api.native import at, words_at
from offload_compiler.stdlib.math.primitives import sqrt


def _numbers(names: str) -> list[int]:
    return [STEPS[name] for name in names.split()]


_CONSTANT, _ON_DEVICE, _SELECT = _numbers("constant on_device select")
_ADD, _SUB, _MUL, _FLOORDIV, _MIN, _MAX = _numbers("add sub mul floordiv min max")
_LT, _LE, _EQ, _AND, _OR, _XOR, _SHL, _SHR = _numbers("lt le eq and or xor shl shr")
_TO_DOUBLE, _WIDEN, _NARROW, _TRUNCATE = _numbers("to_double widen narrow truncate")
_FADD, _FSUB, _FMUL, _FDIV, _FLT, _FLE = _numbers("fadd fsub fmul fdiv flt fle")


def run_prologue(plan: Any, address: int, out: int) -> bool:
    """Puts the steps' results at `out`, among the words. Returns whether the premises hold."""
    words, result = words_at(address), np.int64(1)
    for number in range(plan.step_count):
        step = at(plan.steps + number * STEP.itemsize, STEP)
        if step.operation == _CONSTANT:
            result = step.first
        elif step.operation == _ON_DEVICE:
            result = words[step.first + MOST_WORDS]
        else:
            result = _compute(
                step.operation, words[step.first], words[step.second], words[step.third]
            )
        words_at(out)[number] = result
    return bool(result)


def _compute(operation: Any, a: Any, b: Any, c: Any) -> Any:
    if operation == _ADD:
        return a + b
    if operation == _SUB:
        return a - b
    if operation == _MUL:
        return a * b
    if operation == _MIN:
        return min(a, b)
    if operation == _MAX:
        return max(a, b)
    if operation == _LT:
        return np.int64(a < b)
    if operation == _LE:
        return np.int64(a <= b)
    if operation == _EQ:
        return np.int64(a == b)
    if operation == _AND:
        return a & b
    if operation == _OR:
        return a | b
    if operation == _XOR:
        return a ^ b
    if operation == _SHL:
        return a << (b & 63)
    if operation == _SHR:
        return a >> (b & 63)
    if operation == _FLOORDIV:
        return a // b if b else b
    if operation == _SELECT:
        return b if a else c
    if operation == _TO_DOUBLE:
        return bitcast(np.float64(a), np.int64)
    if operation == _WIDEN:
        return bitcast(np.float64(bitcast(np.uint32(a), np.float32)), np.int64)
    return _on_doubles(operation, bitcast(a, np.float64), bitcast(b, np.float64))


def _on_doubles(operation: Any, x: Any, y: Any) -> Any:
    if operation == _NARROW:
        return np.int64(bitcast(np.float32(x), np.uint32))
    if operation == _TRUNCATE:
        return np.int64(x)
    if operation == _FLT:
        return np.int64(x < y)
    if operation == _FLE:
        return np.int64(x <= y)
    if operation == _FADD:
        result = x + y
    elif operation == _FSUB:
        result = x - y
    elif operation == _FMUL:
        result = x * y
    elif operation == _FDIV:
        result = x / y
    else:
        result = sqrt(x)
    return bitcast(result, np.int64)
