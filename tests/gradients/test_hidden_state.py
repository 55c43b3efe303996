"""A value that a library or a memo keeps out of sight loses no gradient in silence."""

import ctypes
import functools
import importlib.util
import inspect
import os
import shutil
import sqlite3
import struct
import subprocess
import sys
import sysconfig
import threading
import types
from array import array

import numpy as np
import numpy.f2py
import pytest
import scipy.integrate
import scipy.sparse

import offload as ol
from central_differences import by_differences
from tools import run_tool

X = np.array([0.7, 1.3, 2.1, 0.4])
T = np.arange(4.0)
REFUSED, SOUND = [], []
SOURCE = r"""
#include <Python.h>
#include <structmember.h>
#include <fortranobject.h>

double rate, field[4];
void set_rate(double value) { rate = value; }
double decay(double t) { return rate * t; }
double first_of(const double *x) { return x[0]; }

static PyObject *set(PyObject *module, PyObject *value) {
    double old = rate;
    rate = PyFloat_AsDouble(value);
    return PyFloat_FromDouble(old);
}
static PyObject *get(PyObject *module, PyObject *none) { return PyFloat_FromDouble(rate); }
static PyMethodDef functions[] = {{"set", set, METH_O}, {"get", get, METH_NOARGS}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "hidden", 0, -1, functions};

typedef struct { PyObject_HEAD double mass; } Body;
static PyMemberDef members[] = {{"mass", T_DOUBLE, offsetof(Body, mass)}, {0}};
static PyType_Slot slots[] = {{Py_tp_members, members}, {0}};
static PyType_Spec body = {"hidden.Body", sizeof(Body), 0, Py_TPFLAGS_DEFAULT, slots};

static FortranDataDef variables[] = {
    {.name = "rate", .rank = 0, .type = NPY_DOUBLE, .data = (char *)&rate},
    {.name = "field", .rank = 1, .dims = {{4}}, .type = NPY_DOUBLE, .data = (char *)field},
    {0},
};
static void nothing(void) {}

PyObject *PyInit_hidden(void) {
    PyObject *module = PyModule_Create(&definition);
    import_array();
    PyModule_AddObject(module, "common", PyFortranObject_New(variables, nothing));
    PyModule_AddObject(module, "Body", PyType_FromSpec(&body));
    return module;
}
"""
IMAGE = """
double rate;
void keep(double *x) { rate = x[0]; }
void fetch(double *out) { out[0] = rate; }
"""
c = hidden = image = None


def refused(function):
    """The line that ends in `# here`, if any does, is the one to be named."""
    REFUSED.append(function)
    return function


def sound(function):
    SOUND.append(function)
    return function


@pytest.fixture(scope="module", autouse=True)
def _libraries(tmp_path_factory):
    global c, hidden, image
    folder = tmp_path_factory.mktemp("libraries")
    headers = (sysconfig.get_path("include"), np.get_include(), np.f2py.get_include())
    of_f2py = [*(f"-I{each}" for each in headers), f"{headers[-1]}/fortranobject.c"]
    for name, source, more in (("hidden", SOURCE, of_f2py), ("image", IMAGE, [])):
        flags = "-shared", "-fPIC", "-o", folder / f"{name}.so"
        run_tool("gcc", *flags, *more, "-xc", "-", input=source)
    spec = importlib.util.spec_from_file_location("hidden", folder / "hidden.so")
    hidden = sys.modules["hidden"] = importlib.util.module_from_spec(spec)
    c, image = ctypes.CDLL(folder / "hidden.so"), ol.load(folder / "image.so", on="host")
    c.set_rate.argtypes = c.decay.argtypes = [ctypes.c_double]
    c.first_of.argtypes = [ctypes.c_void_p]
    c.decay.restype = c.first_of.restype = ctypes.c_double
    yield
    del sys.modules["hidden"]


@refused
def a_global_of_c(x):
    c.set_rate(x[0])
    return c.decay(2.0)  # here


@refused
def a_variable_of_c(x):
    ctypes.c_double.in_dll(c, "rate").value = x[0]
    return c.decay(2.0)  # here


@refused
def a_buffer_that_numpy_has_filled(x):
    np.frombuffer(numbers := array("d", [0.0] * 4))[:] = x
    return numbers[0]  # here


@refused
def bytes_that_numpy_has_filled(x):
    np.frombuffer(raw := bytearray(32))[:] = x
    return struct.unpack("4d", raw)[0]  # here


@refused
def an_address(x):
    return c.first_of(x.ctypes.data)  # here


@refused
def an_address_from_before_the_value(x):
    address = (y := np.zeros(4)).__array_interface__["data"][0]
    y[:] = x
    return c.first_of(address)  # here


@refused
def an_address_that_is_written(x):
    out = np.zeros(4)
    ctypes.memmove(out.ctypes.data, x.ctypes.data, 32)  # here
    return out.sum()


@refused
def a_view_of_a_c_array(x):
    view = np.ctypeslib.as_array(cells := (ctypes.c_double * 4)())
    cells[1] = x[0]  # here
    return view.sum()


@refused
def a_setter_and_a_getter(x):
    hidden.set(x[0])
    return hidden.get()  # here


@refused
def a_member_of_a_c_struct(x):
    (body := hidden.Body()).mass = x[0]
    return body.mass  # here


@refused
def a_common_block(x):
    hidden.common.rate = x[0]
    return float(hidden.common.rate)  # here


@refused
def a_variable_of_the_environment(x):
    os.environ["RATE"] = repr(float(x[0]))
    rate = os.getenv("RATE")
    del os.environ["RATE"]
    return float(rate)  # here


WORK = np.zeros(4)


@refused
def a_callback_that_writes_what_was_there(x):
    def integrand(t):
        WORK[:] = x * x
        return t

    scipy.integrate.quad(integrand, 0, 1)  # here
    return WORK.sum()


@refused
def a_thread_that_writes_what_was_there(x):
    thread = threading.Thread(target=lambda out: np.multiply(x, x, out=out), args=[WORK])
    thread.start()  # here
    thread.join()
    return WORK.sum()


@refused
def an_item_that_keeps_its_bytes(x):
    matrix = scipy.sparse.csr_array(np.diag(X))
    matrix[0, 0] = x[0]  # here
    return matrix.data.sum()


@refused
def a_view_that_keeps_its_bytes(x):
    memoryview(out := X.copy())[0] = x[0]  # here
    return out.sum()


@refused
def a_variable_that_a_kernel_keeps(x):
    image["keep"].over(1)(x * 1)
    image["fetch"].over(1)(out := np.zeros(1))  # here
    return out[0]


@refused
def a_variable_that_a_kernel_reads(x):
    image.variable("rate", float, 1).copy_from(x[:1])
    image["fetch"].over(1)(out := np.zeros(1))  # here
    return out[0]


@refused
def a_variable_that_a_kernel_writes(x):
    image["keep"].over(1)(x * 1)  # here
    return image.variable("rate", float, 1).numpy()[0]


@refused
def a_database(x):
    (base := sqlite3.connect(":memory:")).execute("create table t (v real)")
    base.execute("insert into t values (?)", [float(x[0])])
    ((value,),) = base.execute("select v from t").fetchall()
    base.close()
    return value


@refused
def what_a_process_writes(x):
    os.system(f"echo {x[0]:.17f} > out.txt")
    return float(np.loadtxt("out.txt"))  # here


@refused
def what_a_process_reads(x):
    np.savetxt("in.txt", x[:1])
    return float(subprocess.check_output("cat in.*", shell=True))  # here


@refused
def a_copy_of_a_file(x):
    np.save("a.npy", x)
    shutil.copy("a.npy", "b.npy")
    return np.load("b.npy").sum()  # here


@refused
def a_mapped_file(x):
    np.memmap("m.bin", float, "w+", shape=4)[:] = x
    return np.fromfile("m.bin").sum()  # here


@refused
def a_buffer(x):
    struct.pack_into("d", buffer := bytearray(8), 0, x[0])
    return struct.unpack("d", buffer)[0]  # here


@refused
def an_object_that_is_changed_and_returned(x):
    cells = array("d")
    cells += array("d", x)
    return cells[1]  # here


@refused
def an_array_of_text(x):
    return np.array([str(each) for each in x])[1:].astype(float).sum()  # here


@refused
def raw_bytes(x):
    return x.astype("V8").view(float).sum()  # here


class Hashed:
    def __init__(self, radius):
        self.radius = radius

    @functools.cached_property
    def area(self):
        return self.radius**2

    def __hash__(self):
        self.diameter = 2 * self.radius
        return hash(self.area)


@refused
def what_a_hash_assigns(x):
    (circle,) = {Hashed(x[0])}
    return circle.diameter  # here


@refused
def what_a_hash_caches(x):
    (circle,) = {Hashed(x[0])}
    return circle.area  # here


class Model:
    """As SciPy's users write it, so that the value and the gradient share their work."""

    __slots__ = ("field", "last")

    def __init__(self):
        self.last = self.field = None

    def is_new(self, x):
        return not np.array_equal(x, self.last)

    def update(self, x):
        self.last, self.field = x.copy(), np.sin(x)

    def __call__(self, x):
        if self.is_new(x):
            self.update(x)
        return self.field.sum()


MODEL, STATE, HISTORY, BY_HASH = Model(), {"key": None}, [], {}
SPRING = types.SimpleNamespace(k=None)
last, kept = np.zeros(4), 0.0


@refused
def a_memo_in_an_object(x):
    return MODEL(np.exp(x))


@refused
def a_memo_by_bytes(x):
    if STATE["key"] != x.tobytes():  # here
        STATE["key"], STATE["value"] = x.tobytes(), x @ x
    return STATE["value"]


@refused
def a_memo_by_distance(x):
    global kept
    if np.linalg.norm(x - last) > 1e-14:  # here
        last[:], kept = x, x @ x
    return kept


@refused
def a_memo_by_number(x):
    if x[0] != SPRING.k:  # here
        SPRING.k, SPRING.frequency = x[0], np.sqrt(x[0])
    return SPRING.frequency


@refused
def a_memo_in_a_list(x):
    for point, value in HISTORY:
        if (point == x).all():
            return value
    HISTORY.append((x.copy(), x @ x))
    return HISTORY[-1][1]


@refused
def a_memo_by_tuple(x, memo=[None, None]):  # noqa: B006
    if memo[0] != tuple(x):  # here
        memo[:] = tuple(x), x @ x
    return memo[1]


@refused
def a_memo_by_hash(x):
    if (key := hash(x.tobytes())) not in BY_HASH:
        BY_HASH[key] = x @ x
    return BY_HASH[key]  # here


@pytest.mark.parametrize("function", REFUSED, ids=lambda function: function.__name__)
def test_it_is_refused(function, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    function(X.copy())
    with pytest.raises(ol.GradientError) as error:
        ol.grad(function)(X.copy())
    lines, first = inspect.getsourcelines(function)
    named = [first + n for n, text in enumerate(lines) if text.endswith("# here\n")]
    assert (error.value.filename, [error.value.lineno] if named else []) == (__file__, named)
    with pytest.raises(ol.GradientError):
        ol.jvp(function, (X.copy(),), (np.ones(4),))


@sound
def a_library_that_is_told_nothing(x):
    c.set_rate(3.0)
    hidden.set(c.decay(2.0))
    return x @ x * hidden.get()


@sound
def another_library(x):
    hidden.set(x[0])
    return x @ x * c.first_of(T[2:].ctypes.data)


@sound
def what_came_out_before(x):
    scale = c.first_of(T[2:].ctypes.data)
    c.set_rate(x[0])
    return x @ x * scale


@sound
def a_common_block_of_constants(x):
    hidden.common.field = T
    return hidden.common.field @ x**2


@sound
def a_checkpoint_beside_an_input(x):
    np.save("input.npy", T)
    np.save("checkpoint.npy", x)
    os.makedirs(f"run{x[0]:.0f}", exist_ok=True)
    return np.load(os.path.abspath("input.npy")) @ x * float(os.getenv("NO_SUCH_SCALE", "2.5"))


@ol.custom_vjp
def _decay(rate):
    c.set_rate(rate)
    return c.decay(2.0)


@_decay.vjp
def _decay(g, result, rate):
    return 2 * g


@sound
def a_library_with_a_rule(x):
    return _decay(x[0]) * _decay(x[1])


@sound
def a_memo_that_is_filled_and_read(x):
    memo = {}
    if (key := x.tobytes()) not in memo:
        memo[key] = x @ x
    return memo[key]


@sound
def a_comparison_with_a_constant(x):
    STATE["scale"] = 2.0
    return x @ x * (STATE["scale"] if np.array_equal(x, X) else 2)


class Neighbours:
    """What it keeps are integers."""

    at = None

    def of(self, x):
        if self.at is None or np.abs(x - self.at).max() > 0.1:
            self.at, self.order = x.copy(), np.argsort(x)
        return self.order


class Box:
    def reset(self):
        self.u, self.total, self.dt = T.copy(), T.sum(), 0.25

    def run(self, x):
        self.reset()
        self.u = self.u + self.dt * (x - x.mean())
        assert np.isclose(self.u.sum(), self.total)
        return self.u @ self.u * self.dt


NEIGHBOURS, BOX = Neighbours(), Box()


@sound
def a_list_of_neighbours(x):
    return x[NEIGHBOURS.of(x)] @ T


@sound
def a_check_of_conservation(x):
    return BOX.run(x)


@pytest.mark.parametrize("function", SOUND, ids=lambda function: function.__name__)
def test_an_ordinary_program_is_not(function, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected = by_differences(function, X)
    NEIGHBOURS.at = None
    function(X.copy())
    assert ol.grad(function)(X.copy()) == pytest.approx(expected, rel=1e-6)


def test_a_memo_that_misses_is_no_error():
    model = Model()
    for x in (X, 2 * X):
        assert ol.grad(model)(x) == pytest.approx(np.cos(x))
