"""Programs that share state in ways that `ol.jit` must notice.

Each case takes a decorator, and gives all that it can see. CPython's is the right outcome.
"""

import contextlib
import functools
import io
import types

import numpy as np

import offload as ol

N = 20_000
ON_HOST, ON_DEVICES = [], []
on_host, on_devices = ON_HOST.append, ON_DEVICES.append


def everywhere(case):
    on_host(case)
    on_devices(case)


class Thing:
    def __init__(self, **members):
        vars(self).update(members)


def ramp(n=N):
    return np.arange(n) % 7 + 1.0


@on_host
def helper_reads_an_attribute_that_the_loop_assigns(jit):
    clock = Thing(t=0.0)

    def source():
        return clock.t * 2

    def run(state, out):
        for i in range(len(out)):
            state.t += 1
            out[i] = source()
        return out

    return jit(run)(clock, np.zeros(5)), jit(run)(Thing(t=0.0), np.zeros(5)), clock.t


@on_host
def helper_reads_containers_that_the_loop_changes(jit):
    settings, history = {"t": 0.0}, [0.0]

    def time():
        return settings["t"]

    def last():
        return history[-1]

    def run(given, log, out):
        for i in range(len(out)):
            given["t"] += 1
            out[i] = time()
        for _ in range(len(out)):
            log.append(last() + 1)
        return out

    return jit(run)(settings, history, np.zeros(5)), history


@everywhere
def helper_reads_an_array_that_is_an_argument_too(jit):
    table = np.ones(300)

    def before(i):
        return table[i - 1]

    def run(x):
        for i in range(1, len(x)):
            x[i] += before(i)
        return x

    def only_reads(x):
        best = x
        for i in range(1, 3):
            best = x if before(i) > 0 else best
        return best

    jitted = jit(run)
    found = [jitted(np.ones(300)) for _ in range(3)]
    return found, jitted(table).copy(), jitted(table[:9]), jit(only_reads)(table) is table


@on_host
def loop_reads_a_modules_array_that_is_an_argument_too(jit):
    module = types.ModuleType("module")
    module.u = np.ones(6)

    def run(x):
        for i in range(1, len(x)):
            x[i] += module.u[i - 1]

    jit(run)(module.u)
    return module.u


@on_devices
def helper_reads_an_array_that_a_sweep_has_written(jit):
    table = np.ones(300)

    def look_up(i):
        return table[i]

    def run(x, out):
        table[:] = x * 2 + 1
        for i in ol.prange(len(out)):
            out[i] = look_up(i)
        return out

    return jit(run)(ramp(300), np.zeros(300))


@on_host
def one_object_is_reached_by_two_paths(jit):
    def run(a, b):
        total = 0.0
        for _ in range(4):
            a.t += 1
            total += b.owner.t
        for _ in range(4):
            b.owner.t += 1
            total += a.t
        return total

    def grow(items, other):
        for _ in range(4):
            items.append(len(other.items))

    system, items = Thing(t=0.0), [0]
    jit(grow)(items, Thing(items=items))
    return jit(run)(system, Thing(owner=system)), items


@on_host
def method_is_replaced(jit):
    class Model:
        def f(self, v):
            return v + 1

    def run(model, x):
        total = 0.0
        for _ in range(3):
            total += model.f(x)
        return total

    jitted, other = jit(run), Model()
    other.f = abs
    found = [jitted(Model(), -3.0), jitted(other, -3.0)]
    Model.f = lambda self, v: v * 10
    return found, jitted(Model(), -3.0)


@everywhere
def variable_names_another_function_later(jit):
    def sweep(x):
        return function(x * 2) + 1

    def extreme(x):
        m = x[0]
        for i in range(len(x)):
            m = pick(m, x[i])
        return m

    def outer(x):
        return sweep(x)

    found, jitted = [], [jit(sweep), jit(extreme), jit(outer)]
    for function, pick in ((np.floor, max), (np.square, min)):
        found += [each(ramp() + 0.25) for each in jitted for _ in range(3)]
    return found


@on_host
def fmax_starts_from_nan(jit):
    def run(x, low):
        high = np.nan
        for i in range(len(x)):
            high = np.fmax(high, x[i])
            low = np.fmin(x[i], low)
        return float(high), float(low)

    return jit(run)(ramp(), np.float64("nan")), jit(run)(np.full(20, np.nan), np.nan)


@on_host
def narrow_integers_wrap(jit):
    def run(x):
        total = 0
        for i in range(len(x)):
            total += x[i]
        return total

    with np.errstate(over="ignore"):
        return [jit(run, overflow="wrap")(np.full(1000, 99, kind)) for kind in ("u1", "i2")]


@on_host
def terms_alone_leave_a_narrow_type(jit):
    def run(x, left):
        for i in range(len(x)):
            left -= x[i]
        return left

    return jit(run)(np.ones(100, "u4"), 1000), jit(run)(np.full(100, 2, "i1"), np.int8(100))


@on_host
def members_are_deleted(jit):
    def run(thing, items):
        for i in range(3):
            if i == 2:
                del thing.a
        for _ in range(3):
            del items["a"]
            items["a"] = 2
        return vars(thing), items

    return jit(run)(Thing(a=1), {"a": 1, "b": 2})


@on_host
def list_is_shuffled(jit):
    def run(items):
        for _ in range(3):
            np.random.shuffle(items)

    np.random.seed(0)
    jit(run)(items := list(range(9)))
    return items


@on_host
def list_of_arrays_stays_a_list(jit):
    def run(parts, m):
        for _ in range(2):
            rest = parts[1:]
        for _ in range(2):
            rows = m[parts]
        return rest, rows

    return jit(run)([np.array([0, 1]), np.array([1, 0])], np.eye(2))


@on_host
def handler_sees_how_far_the_statements_got(jit):
    def run(a, b):
        is_done = False
        with contextlib.suppress(ZeroDivisionError):
            quotient = a / b
            is_done = True
            a = quotient + 1
        return is_done, a

    return jit(run)(1, 0)


@on_host
def generator_reads_its_variable_late(jit):
    def run():
        k = 1
        pairs = enumerate(k * v for v in (1, 2))
        for _ in range(3):
            k += 1
        return list(pairs)

    return jit(run)()


@on_host
def file_is_read_twice(jit):
    def run(file):
        return np.load(file) + 1j * np.load(file)

    np.save(file := io.BytesIO(), ramp(4))
    np.save(file, -ramp(4))
    file.seek(0)
    return jit(run)(file)


@everywhere
def numpy_changes_an_argument(jit):
    def run(x, k):
        x[:] = x * 2 + 1
        x[3] = np.nan
        y = x * 2
        clean = np.nan_to_num(x, copy=False)
        z = y + clean * 2
        y = x * 2
        rounded = np.round(z / 7, 0, x)
        z = y + rounded * 2
        y = x * 2
        nothing = np.add.at(x, k, 1)
        z += y + x
        x += z * 2
        np.random.seed(0)
        np.random.shuffle(x)
        return z, x * 2 + 1, nothing

    return jit(run)(ramp(), np.array([0, 1]))


@on_host
def small_operand_changes_its_type(jit):
    def run(m, row, k):
        return m * (row * 10**k) + 1

    jitted, m = jit(run), np.ones((N // 4, 4), int)
    return [jitted(m, np.arange(4), k) for k in (1, 1, 1, -1, 2)]


@on_host
def mask_guards_a_power(jit):
    def run(a, e):
        a[e >= 0] = 2 ** e[e >= 0] + 1
        return a

    return jit(run)(np.zeros(N, int), np.arange(N) % 5 - 2)


@everywhere
def fields_are_packed_or_swapped(jit):
    def run(x, y):
        x[:] = x * 2 + y
        y += x * 3
        return x * y + 1

    records = np.ones(N, [("flag", "u1"), ("x", "f8"), ("y", ">f8")])
    jitted = jit(run)
    return [jitted(records["x"], ramp()) for _ in range(3)], jitted(ramp(), records["y"]), records


@everywhere
def dict_holds_arrays_of_a_device(jit):
    def run(state):
        for i in range(1, 4):
            state["u"][i] += state["u"][i - 1]

    jit(run)(state := {"u": ol.device("host").array(np.ones(4))})
    return state["u"].numpy()


@on_devices
def argument_lies_between_anothers_elements(jit):
    def run(even, odd):
        odd[:] = even[1:] * 2 + even[:-1]

    u, fixed = ramp(1001), ramp(1001)
    jit(run)(u[::2], u[1::2])
    (seen := fixed[:]).flags.writeable = False
    jit(run)(seen, fixed[1:])
    return u, fixed


@on_devices
def view_of_foreign_memory_dies(jit):
    def run(buffer, x):
        view = np.frombuffer(buffer)
        view[:] = x * 2 + 1
        del view

    jit(run)(buffer := bytearray(8 * 300), ramp(300))
    return np.frombuffer(buffer)


@on_devices
def numpy_reads_arrays_in_a_list_or_a_key(jit):
    def run(x, masked, start):
        return (
            np.transpose([x * 2 + 1, x]),
            np.squeeze([x * 3 + 1]),
            np.r_[0, x * 4 + 1],
            masked[x * 2 > 7].data,
            list(enumerate(x[:2], start)),
        )

    return jit(run)(ramp(300), np.ma.masked_array(ramp(300)), np.int64(1))


@on_devices
def others_take_what_is_assigned(jit):
    class Field:
        def __init__(self):
            self.stored = np.zeros(300)

        u = property(None, lambda self, value: self.stored.__setitem__(..., value))

        @functools.cached_property
        def total(self):
            return self.stored.sum()

    def run(x, items, records, field):
        items[:] = x * 2 + 1
        records[:] = x * 3 + 1
        field.u = x * 4 + 1
        field.stored += x * 2
        z = np.zeros(len(x), complex)
        z.imag = x * 5 + 1
        return z, field.total

    given = [], np.zeros(300).view(np.recarray), Field()
    return jit(run)(ramp(300), *given), given[0], np.asarray(given[1]), given[2].stored


@on_devices
def reshaped_array_is_a_view(jit):
    def run(m):
        m[:] = m * 2 + 1
        flat, rows = m.T.ravel(order="K"), np.reshape(m[:, ::2], (2, 10, 15))
        flat[0] = -1
        m[np.uint8(3)][:2] = -2
        rows += 100
        return m.tolist(), flat, np.shares_memory(flat, m)

    return jit(run)(ramp(600).reshape(20, 30))


@on_devices
def operators_and_managers_touch_their_own_arrays(jit):
    class Operator:
        def __init__(self):
            self.out, self.log = np.zeros(300), []

        def __matmul__(self, x):
            self.out[:] = x[::-1]
            return self.out

        __mul__ = __matmul__

        def __enter__(self):
            self.log.append(self.out.sum())

        def __exit__(self, *_):
            self.log.append(self.out.sum())

    def run(a, x):
        for _ in range(2):
            x = (a @ x) * 2 + 1
            y = a * x
            x = y * 2 + 1
        a.out += x * 2
        with a:
            a.out += x * 2
        return x, a.log

    return jit(run)(Operator(), ramp(300))


@on_host
def function_argument_reads_the_loops_variable(jit):
    t = 0.0

    def run(f):
        nonlocal t
        total = 0.0
        for _ in range(4):
            t += 1
            total += f()
        return total

    jitted = jit(run)
    return [jitted(f) for f in [lambda: 1.0] * 4 + [lambda: t]]


@on_host
def error_is_suppressed(jit):
    def run(x, k, out, log):
        with contextlib.suppress(IndexError):
            for i in range(len(k)):
                out[i] += x[k[i]]
        with contextlib.suppress(IndexError):
            for i in range(len(k)):
                log.append(x[k[i]])
        return out, log

    k = np.arange(200_000) % 7
    k[3] = N
    return jit(run)(ramp(), k, np.zeros(len(k)), [])


@on_host
def truths_are_squared(jit):
    return jit(lambda b: b**2 + b)(ramp() > 3)


def described(value):
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, repr(value.tolist())
    if isinstance(value, list | tuple):
        return type(value), [described(item) for item in value]
    return repr(value)


def check(case, on=None):
    found = case(functools.partial(ol.jit, on=on))
    assert described(found) == described(case(lambda function, **_: function)), case.__name__
