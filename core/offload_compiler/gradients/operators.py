"""A call of an `ol.jit` function as an operator: a pure function from arrays to arrays.

Its derivatives are operators too, so a framework can take them to any order. They keep nothing of
the forward run, whose state no compiled graph could carry: they run the function again.
"""

import contextlib
import copy
import functools
import operator
import weakref
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import offload as ol
from offload.errors import LaunchError
from offload.remembering import remember
from offload.runtime.array import Array
from offload.runtime.host_arrays import is_writeable
from offload_compiler.api import forms

_DATA = (np.ndarray, Array, np.number, np.bool_, int, float, complex)
_COPIED = (list, dict, set, np.random.Generator, np.random.RandomState)
_PLAIN = (int, str, type(None))


class Spec(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def has_derivative(self) -> bool:
        return self.dtype.kind in "fc"


class Outcome(NamedTuple):
    """What a call returns, less the numbers."""

    specs: tuple[Spec, ...]
    form: forms.Form
    constants: tuple[Any, ...]


_outcomes: weakref.WeakKeyDictionary[Any, dict[Hashable, Outcome | None]]
_outcomes = weakref.WeakKeyDictionary()
"""None for a call that changed its arguments, and so is no operator."""
_MOST_OUTCOMES = 64


def spec_of(value: Any) -> Spec:
    return Spec(np.shape(value), value.dtype if hasattr(value, "dtype") else np.result_type(value))


class Operator:
    name: str
    operands: tuple[Spec, ...]
    results: tuple[Spec, ...]

    def evaluate(self, *operands: Any) -> Sequence[Any]:
        """On numbers and read-only arrays. A gradient may be following them."""
        raise NotImplementedError

    def run(self, operands: Sequence[Any]) -> list[Any]:
        """New arrays, as `results` describes them."""
        values = self.evaluate(*map(_as_operand, operands))
        found = tuple(map(spec_of, values))
        if len(found) != len(self.results) or not all(map(_fits, found, self.results)):
            raise LaunchError(
                f"{self.name}() returns {_listed(found)} here, but was traced as returning "
                f"{_listed(self.results)}; the shapes of its results must not depend on the "
                "values in its arrays"
            )
        return [np.array(v, s.dtype, order="C") for v, s in zip(values, self.results, strict=True)]


class Call(Operator):
    """`form` is that of the positional arguments and the keywords. `numbers` marks Python's."""

    def __init__(
        self,
        function: Any,
        form: forms.Form,
        constants: Sequence[Any],
        operands: Sequence[Spec],
        numbers: Sequence[bool] = (),
    ) -> None:
        self.name, self.operands, self._function = function.__name__, tuple(operands), function
        self._form, self._numbers = form, numbers or [False] * len(operands)
        self._originals = list(constants)
        self._key = (form, self.operands, *map(_outline, constants))
        self.outcome: Outcome | None = None

    @functools.cached_property
    def _constants(self) -> list[Any]:
        """As they were before the first run."""
        return [*map(_snapshot, self._originals)]

    @property
    def results(self) -> tuple[Spec, ...]:  # type: ignore[override]
        return self.expect().specs

    def returned(self, results: Sequence[Any]) -> Any:
        return forms.restore(self.expect().form, iter(results), self.expect().constants)

    def expect(self) -> Outcome:
        """From an earlier call, or else from a trial on made-up data."""
        constants = self._constants
        self.outcome = self.outcome or _outcomes.get(self._function, {}).get(self._key)
        if self.outcome is None:
            examples = [*map(_example, self.operands)]
            try:
                with np.errstate(all="ignore"):
                    self._learn(examples, [*map(_snapshot, constants)])
            except Exception as error:
                error.add_note(
                    f"{self.name}() ran on made-up data, to find the shapes of its results; if "
                    "it needs real data, first call it with real arrays of these shapes"
                )
                raise
        assert self.outcome is not None
        return self.outcome

    def run(self, operands: Sequence[Any]) -> list[Any]:
        if self.outcome is not None:
            return super().run(operands)
        pairs = zip(self._constants, self._originals, strict=True)
        live = [own if isinstance(own, np.ndarray) else given for own, given in pairs]
        return [np.array(value, order="C") for value in self._learn(operands, live)]

    def evaluate(self, *operands: Any) -> Sequence[Any]:
        return taken_apart(self._call(operands, [_snapshot(c) for c in self._constants]))[0]

    def note(self, result: Any) -> tuple[list[Any], forms.Form, list[Any]]:
        """Takes a result apart, and remembers its shapes for a later trace."""
        values, form, others = taken_apart(result)
        self.outcome = Outcome(tuple(map(spec_of, values)), form, tuple(others))
        if all(isinstance(other, _PLAIN) for other in others):
            self._remember(self.outcome)
        return values, form, others

    def note_change(self) -> None:
        self._remember(None)

    def _remember(self, outcome: Outcome | None) -> None:
        remember(_outcomes.setdefault(self._function, {}), self._key, outcome, _MOST_OUTCOMES)

    @property
    def is_pure(self) -> bool | None:
        """Whether such a call was seen to leave its arguments alone. None if none was seen."""
        known = _outcomes.get(self._function, {})
        return known[self._key] is not None if self._key in known else None

    def _learn(self, operands: Sequence[Any], constants: Sequence[Any]) -> list[Any]:
        values, _, others = self.note(self._call([*map(_as_operand, operands)], constants))
        if other := next((type(each) for each in others if not isinstance(each, _PLAIN)), None):
            raise LaunchError(
                f"{self.name}() returns a {other.__name__}, which a framework cannot follow; "
                "return arrays and numbers, or tuples, lists and dicts of them"
            )
        return values

    def _call(self, operands: Sequence[Any], constants: Sequence[Any]) -> Any:
        pairs = zip(operands, self._numbers, strict=True)
        leaves = [value.item() if is_pythons else value for value, is_pythons in pairs]
        with _explaining_writes(self.name):
            return call_with(self._function, self._form, leaves, constants)


def taken_apart(result: Any) -> tuple[list[Any], forms.Form, list[Any]]:
    values, others = list[Any](), list[Any]()
    return values, forms.flatten(result, _DATA, _DATA, values, others), others


def call_with(function: Any, form: forms.Form, leaves: Any, constants: Sequence[Any]) -> Any:
    """The containers that it gets are new, so a change to one would be lost."""
    args, keywords = given = forms.restore(form, iter(leaves), constants)
    before = _identities(form, given)
    result = function(*args, **dict(keywords))
    if before != _identities(form, given):
        raise LaunchError(
            f"{function.__name__}() changes a container that holds a framework's arrays; "
            "return a new one"
        )
    return result


def _identities(form: forms.Form, value: Any) -> list[int]:
    if not isinstance(form, tuple):
        return [id(value)]
    items = forms.items_of(value)
    inner = (each for pair in zip(form[2], items, strict=False) for each in _identities(*pair))
    return [id(value), len(items), *inner]


class _Derivative(Operator):
    """It takes the base's operands and results, and then the cotangents or the tangents."""

    def __init__(self, base: Operator, chosen: Sequence[int], outputs: Sequence[int]) -> None:
        self.name, self.base, self.chosen = base.name, base, tuple(chosen)
        """The positions of the operands that vary."""
        self.outputs = tuple(outputs)
        """Those of the results that count."""
        self.fixed = len(base.operands) + len(base.results)
        self._by_operands = tuple(base.operands[n] for n in self.chosen)
        self._by_results = tuple(base.results[n] for n in self.outputs)

    def _restricted(self, operands: Sequence[Any]) -> tuple[Any, list[Any]]:
        """A function of the chosen operands alone, and their values."""
        inputs = operands[: len(self.base.operands)]

        def restricted(*varied: Any) -> tuple[Any, ...]:
            given = dict(zip(self.chosen, varied, strict=True))
            results = self.base.evaluate(*[given.get(n, each) for n, each in enumerate(inputs)])
            return tuple([results[n] for n in self.outputs])

        return restricted, [inputs[n] for n in self.chosen]

    def _check(self, values: Sequence[Any], operands: Sequence[Any]) -> None:
        earlier = operands[len(self.base.operands) : self.fixed]
        for value, position in zip(values, self.outputs, strict=True):
            if not _is_repeated(ol.stop_gradient(value), ol.stop_gradient(earlier[position])):
                raise LaunchError(
                    f"{self.name}() gives another result when its derivative runs it again; pass "
                    "random numbers, and all else that changes between calls, as arguments"
                )


class Pullback(_Derivative):
    def __init__(self, base: Operator, chosen: Sequence[int], outputs: Sequence[int]) -> None:
        super().__init__(base, chosen, outputs)
        self.operands = (*base.operands, *base.results, *self._by_results)
        self.results = self._by_operands

    def evaluate(self, *operands: Any) -> Sequence[Any]:
        restricted, inputs = self._restricted(operands)
        values, pull = ol.vjp(restricted, *inputs)
        self._check(values, operands)
        return pull(operands[self.fixed :], zeros_are_masks=False)  # type: ignore[call-arg]


class Pushforward(_Derivative):
    def __init__(self, base: Operator, chosen: Sequence[int]) -> None:
        outputs = [n for n, spec in enumerate(base.results) if spec.has_derivative]
        super().__init__(base, chosen, outputs)
        self.operands = (*base.operands, *base.results, *self._by_operands)
        self.results = self._by_results

    def evaluate(self, *operands: Any) -> Sequence[Any]:
        restricted, inputs = self._restricted(operands)
        values, tangents = ol.jvp(restricted, tuple(inputs), operands[self.fixed :])
        self._check(values, operands)
        return tangents  # type: ignore[no-any-return]


def _is_repeated(again: Any, before: Any) -> bool:
    """A parallel sum may differ in its last bits, and by more beside what has cancelled."""
    slack = float(np.finfo(np.result_type(before)).eps) ** (1 / 3)
    scale = np.max(np.abs(before), initial=0, where=np.isfinite(before))
    return np.shape(again) == np.shape(before) and np.allclose(
        again, before, rtol=slack, atol=slack * max(scale, slack), equal_nan=True
    )


@contextlib.contextmanager
def _explaining_writes(name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, LaunchError) as error:
        if "read-only" not in str(error):
            raise
        raise LaunchError(
            f"{name}() changes an argument, which a framework's operator may not; change a "
            ".copy() of it, and return that"
        ) from error


def _as_operand(value: Any) -> Any:
    view = np.asarray(value).view()
    view.flags.writeable = False
    return view if view.ndim else view[()]


def _snapshot(constant: Any) -> Any:
    """As it is now, for a later run."""
    if isinstance(constant, np.ndarray) and (is_writeable(constant) or constant.base is not None):
        (constant := constant.copy(order="K")).flags.writeable = False
    return copy.deepcopy(constant) if isinstance(constant, _COPIED) else constant


def _outline(constant: Any) -> tuple[Any, ...]:
    if isinstance(constant, np.ndarray | Array):
        return constant.shape, constant.dtype
    return type(constant), constant if isinstance(constant, (*_PLAIN, float)) else id(constant)


def _example(spec: Spec) -> Any:
    """Zero is an index into anything, and such floats suit most roots, logarithms and solvers."""
    if not spec.has_derivative:
        return np.zeros(*spec)
    values = np.random.default_rng(0).uniform(0.5, 1, spec.shape)
    if len(spec.shape) > 1 and operator.eq(*spec.shape[-2:]):
        values = (values + np.swapaxes(values, -1, -2)) / 2 + np.eye(side := spec.shape[-1]) * side
    return np.asarray(values, spec.dtype)


def _fits(found: Spec, expected: Spec) -> bool:
    return found.shape == expected.shape and np.can_cast(found.dtype, expected.dtype, "same_kind")


def _listed(specs: Sequence[Spec]) -> str:
    return ", ".join(f"{spec.dtype}{list(spec.shape)}" for spec in specs) or "nothing"
