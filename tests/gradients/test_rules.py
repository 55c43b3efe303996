"""Every rule, against differences of the plain function."""

import ast
import copy
import importlib.util
import os
import re
import warnings

import numpy as np
import pytest

import offload as ol
import rule_cases
from offload_compiler.gradients.rules import registry
from rule_cases import SHAPES

EVERY_TARGET = bool(os.environ.get("EVERY_TARGET"))


@pytest.fixture(scope="module")
def define(tmp_path_factory):
    """From a case to its function, and the names of its arguments."""
    folder, made = tmp_path_factory.mktemp("cases"), {}

    def load(name, source, namespace):
        (path := folder / f"{name}.py").write_text(source)
        module = importlib.util.module_from_spec(
            spec := importlib.util.spec_from_file_location(name, path)
        )
        vars(module).update({key: v for key, v in namespace.items() if key[0] != "_"})
        spec.loader.exec_module(module)
        return vars(module)

    shared = load("preamble", rule_cases.PREAMBLE, {})

    def function_of(case):
        if case not in made:
            used = {node.id for node in ast.walk(ast.parse(case)) if isinstance(node, ast.Name)}
            names, (*steps, last) = sorted(used & SHAPES.keys()), case.split("; ")
            body = "".join(f"    {line}\n" for line in [*steps, f"return {last}"])
            source = f"def case({', '.join(names)}):\n{body}"
            made[case] = load(f"case_{len(made)}", source, shared)["case"], names
        return made[case]

    return function_of


def drawn(names, is_complex, seed):
    rng = np.random.default_rng(seed)

    def draw(shape):
        value = rng.uniform(0.1, 0.9, shape)
        return value + 1j * rng.uniform(-0.4, 0.4, shape) if is_complex else value

    return [draw(SHAPES[name]) for name in names]


def floats_in(result):
    if isinstance(result, tuple | list):
        return sum(map(floats_in, result), [])  # noqa: RUF017 (a comprehension would be compiled)
    is_inexact = result.dtype.kind in "fc" if hasattr(result, "dtype") else False
    return [result] if is_inexact or isinstance(result, float | complex) else []


def forms_in(result):
    if isinstance(result, tuple | list):
        return type(result), [forms_in(item) for item in result]
    return type(result), getattr(result, "dtype", None), getattr(result, "shape", None)


def flat(result):
    return np.concatenate([np.ravel(np.asarray(x)) for x in floats_in(result)]).astype(complex)


def copies(values):
    return list(map(copy.copy, values))


def moved(values, *steps):
    for size, direction in steps:
        values = [value + size * change for value, change in zip(values, direction, strict=True)]
    return values


def loss_of(function):
    """Each element has a weight of its own, and the Hessian has a part from every first rule."""

    def term(n, leaf):
        weights = np.cos(n + np.arange(np.size(leaf))).reshape(np.shape(leaf))
        mixed = leaf.real + 0.7 * leaf.imag if np.iscomplexobj(leaf) else leaf
        return np.sum(weights * mixed * (1 + 0.1 * mixed))

    def loss(*args):
        return sum(map(term, range(99), floats_in(function(*copies(args)))))

    return loss


def dot(left, right):
    return sum(map(lambda x, y: np.sum(np.real(x * np.conj(y))), left, right))


def check_first_order(function, args, direction, step=1e-6, tolerance=1e-6):
    before, after = (function(*moved(args, (size, direction))) for size in (-step, step))
    expected = (flat(after) - flat(before)) / (2 * step)
    plain, (value, tangent) = function(*copies(args)), ol.jvp(function, copies(args), direction)
    assert forms_in(value) == forms_in(plain)
    np.testing.assert_allclose(flat(value), flat(plain), 1e-13, 1e-15)
    scale = tolerance * max(1, abs(expected).max())
    np.testing.assert_allclose(flat(tangent), expected, 0, scale, err_msg="forward")

    loss = loss_of(function)
    gradient = ol.grad(loss, tuple(range(len(args))))(*args)
    if len(args) > 1:  # a rule keeps less when fewer of its operands are active
        np.testing.assert_allclose(ol.grad(loss, len(args) - 1)(*args), gradient[-1], 1e-9, 1e-12)
    assert [forms_in(each) for each in gradient] == [forms_in(each) for each in args]
    for n in range(len(args)):
        alone = [change * (k == n) for k, change in enumerate(direction)]
        before, after = (loss(*moved(args, (size, alone))) for size in (-step, step))
        slope = float(after - before) / (2 * step)
        assert float(dot(gradient, alone)) == pytest.approx(slope, 10 * tolerance, 10 * scale)


def check_second_order(function, args, first, second, by_reverse=True, step=1e-4):
    loss, positions = loss_of(function), tuple(range(len(args)))
    corners = [
        i * j * loss(*moved(args, (i * step, first), (j * step, second)))
        for i in (1, -1)
        for j in (1, -1)
    ]
    curvature = float(sum(corners)) / (2 * step) ** 2
    expected = pytest.approx(curvature, 1e-3, 1e-5 * max(1, abs(float(loss(*args)))))
    gradient = ol.grad(loss, positions)
    assert float(dot(ol.jvp(gradient, args, first)[1], second)) == expected, "forward over reverse"
    if by_reverse:
        found = ol.grad(lambda *values: dot(gradient(*values), first), positions)(*args)
        assert float(dot(found, second)) == expected, "reverse over reverse"


def takes(function, args):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            function(*copies(args))
    except (TypeError, ValueError, AttributeError, Warning, ol.OffloadError):
        return False
    return True


@pytest.mark.parametrize("case", rule_cases.LIGHT + rule_cases.OURS)
def test_a_rule_agrees_with_differences(define, case):
    function, names = define(case)
    kinds = [False, True] if takes(function, drawn(names, True, 0)) else [False]
    for is_complex in kinds:
        args, first, second = (drawn(names, is_complex, seed) for seed in range(3))
        check_first_order(function, args, first)
        if EVERY_TARGET or is_complex == kinds[-1]:
            by_reverse = EVERY_TARGET or len(case) % 4 == 0
            check_second_order(function, args, first, second, by_reverse)


@pytest.mark.parametrize("case", rule_cases.KERNELS)
def test_an_elementwise_function_agrees_with_differences(define, case):
    function, names = define(case)
    args, first, second = (drawn(names, False, seed) for seed in range(3))
    check_first_order(function, args, first)
    if EVERY_TARGET or case.startswith("both"):
        check_second_order(function, args, first, second, by_reverse=False)


@pytest.mark.parametrize("case", rule_cases.NARROW)
def test_a_narrow_type_keeps_the_gradient_in_that_of_the_argument(define, case):
    function, names = define(case)
    args, direction = (drawn(names, False, seed) for seed in range(2))
    check_first_order(function, args, direction, step=0.05, tolerance=0.02)


def on(device, values):
    return [device.array(value) if isinstance(value, np.ndarray) else value for value in values]


ON_A_DEVICE = rule_cases.lines("""
    np.exp(v) * w / (s + v**2), np.where(v > w, v, 0), np.maximum(v, w), abs(v - w)
    m.sum(0), m.mean(), m.max(1), m.std(), la.norm(m), np.cumsum(v)
    a @ m, np.concatenate([v, w])[[0, 7, 7]], np.roll(v, 1), np.sort(v), np.tile(u, 2)
    v[1:] += w[:-1]; v *= s; v, ol.sum(w, offsets=OFFSETS), la.solve(a + EYE, u)
""")


def check_on(device, function, names):
    args, direction = (drawn(names, False, seed) for seed in range(2))
    positions = tuple(range(len(args)))
    expected = ol.grad(loss_of(function), positions)(*args)
    found = ol.grad(loss_of(function), positions)(*(there := on(device, args)))
    assert [forms_in(each) for each in found] == [forms_in(each) for each in there]
    assert all(each.device is device for each in found if isinstance(each, ol.Array))
    np.testing.assert_allclose(flat(found), flat(expected), 1e-9, 1e-11)
    tangent = ol.jvp(function, there, on(device, direction))[1]
    np.testing.assert_allclose(
        flat(tangent), flat(ol.jvp(function, args, direction)[1]), 1e-9, 1e-11
    )


@pytest.mark.parametrize("case", ON_A_DEVICE if EVERY_TARGET else ON_A_DEVICE[::3])
def test_arrays_of_a_device_get_the_same_gradient(define, device, case):
    check_on(device, *define(case))


def test_rules_take_the_arrays_of_the_host(define):
    host, checked = ol.device("host"), 0
    for case in (rule_cases.LIGHT + rule_cases.OURS)[:: 1 if EVERY_TARGET else 7]:
        function, names = define(case)
        args = drawn(names, False, 0)
        if any(SHAPES[name] for name in names) and takes(loss_of(function), on(host, args)):
            if np.allclose(flat(function(*on(host, args))), flat(function(*args))):
                print(case)  # shown if it fails
                check_on(host, function, names)
                checked += 1
    assert checked > 50


def is_internal(function):
    return str(getattr(function, "__module__", "")).startswith("offload_compiler.gradients")


def test_every_rule_has_a_case():
    cases = rule_cases.LIGHT + rule_cases.OURS + rule_cases.NARROW
    exec(rule_cases.PREAMBLE, namespace := {})
    nodes = [node for case in cases for node in ast.walk(ast.parse(case))]
    dotted = {ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute | ast.Name)}
    known = [name for name in dotted if re.fullmatch(r"[\w.]+", name)]
    roots = namespace.keys() | vars(__import__("builtins")).keys()
    used = {id(eval(name, namespace)) for name in known if name.split(".")[0] in roots}
    methods = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    methods |= {f"__{name}__" for name in "getitem setitem".split()}
    for node in nodes:
        for op in [*getattr(node, "ops", ()), getattr(node, "op", None)]:
            if op is not None and not isinstance(node, ast.BoolOp):
                name = "i" * isinstance(node, ast.AugAssign) + OPERATORS[type(op).__name__]
                methods.add(f"__{name}__")
    methods |= {"__abs__"}

    def has_case(function):
        name = function.__name__
        if getattr(function, "__module__", None) == "_operator":
            return f"__{name.rstrip('_')}__" in methods
        is_method = "." in getattr(function, "__qualname__", "") and id(function) not in used
        return name in methods if is_method else id(function) in used

    functions = [function for function, _ in registry.FUNCTIONS.values()]
    elsewhere = (getattr, setattr, ol.stop_gradient)
    missing = [f for f in functions if not (is_internal(f) or f in elsewhere or has_case(f))]
    missing += [name for table in registry.METHODS.values() for name in table.keys() - methods]
    assert not missing, missing


OPERATORS = {
    "Add": "add",
    "Sub": "sub",
    "Mult": "mul",
    "Div": "truediv",
    "FloorDiv": "floordiv",
    "Mod": "mod",
    "Pow": "pow",
    "MatMult": "matmul",
    "LShift": "lshift",
    "RShift": "rshift",
    "BitAnd": "and",
    "BitOr": "or",
    "BitXor": "xor",
    "Invert": "invert",
    "Not": "not",
    "UAdd": "pos",
    "USub": "neg",
    "Eq": "eq",
    "NotEq": "ne",
    "Lt": "lt",
    "LtE": "le",
    "Gt": "gt",
    "GtE": "ge",
}


@pytest.mark.parametrize("case", rule_cases.LIGHT[:: 1 if EVERY_TARGET else 4])
def test_no_rule_takes_a_computed_zero_for_a_mask(define, case):
    function, names = define(case)
    args, loss = drawn(names, False, 0), loss_of(function)

    def along(distance):
        return loss(*moved(args, (distance, args)))

    level, slope = ol.value_and_grad(along)(0.0)
    if abs(slope) > 1e-9:
        with pytest.raises(ol.GradientError, match="zero times infinity"):
            ol.grad(lambda zero: (along(zero**0.5) - level) ** 2)(0.0)
