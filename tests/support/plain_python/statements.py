"""Statements. Names tell what a variable may be: v is assigned again, c and j are indices."""

import numpy as np

from plain_python.containers import Containers
from plain_python.control import Control
from plain_python.expressions import (
    WIDTH,
    Expression,
    Expressions,
    Function,
    Record,
    Row,
    is_number,
    spelling,
)
from plain_python.hazards import Hazards
from plain_python.long_arrays import LongArrays
from plain_python.merges import Merges

_ROWS = {"mine", "also"}
REPORTS = 6


class Body(Expressions, Merges, Hazards, Control, Containers, LongArrays):
    def __init__(self, module, variables, result=None, group=None):
        super().__init__(module, variables)
        self.result, self.group = result, group
        self.lines, self.depth, self.budget = [], 1, 0
        self.in_loop = False
        self.is_together = group is not None
        """Whether the whole group gets here."""

    def emit(self, *lines):
        self.lines += ["    " * self.depth + line for line in lines]

    def fill(self, statements):
        self.budget = statements
        while self.budget > 0:
            self.statement()

    def statement(self):
        self.budget -= 1
        nests = self.depth < 4
        ways = [
            (4, self.assign),
            (2, self.declare),
            (3, self.store),
            (2, self.swap),
            (1, self.keep_a_list),
            (1.5, self.grow),
            (0.5, self.keep_records),
            (1, self.nest),
            (0.7 * nests, self.maybe),
            (0.7, self.either),
            (1, self.keep_a_counter),
            (0.7 * nests, self.match),
            (2 * nests, self.branch),
            (4 * nests, self.loop),
            ((2 * (self.in_loop or bool(self.group)) + 0.5) * (not self.is_final), self.leave),
            (1 * ("i" in self.variables and not self.module.has_packed_records), self.scatter),
            (6 * self.is_together, self.cooperate),
        ]
        is_kernel, kinds = "i" in self.variables, self.module.kinds
        heavy = 12 if self.budget >= 0 or self.depth == 1 else 1
        ways += [
            (8 * nests * ("merges" in kinds), self.merge),
            (4 * is_kernel * ("overflows" in kinds), self.overflow),
            (4 * is_kernel * ("conversions" in kinds), self.convert),
            (4 * is_kernel * ("cancellations" in kinds), self.cancel),
            (4 * is_kernel * ("float32-math" in kinds and not self.is_guarded), self.leave_range),
            (6 * is_kernel * ("updates" in kinds), self.update),
            (heavy * nests * ("exceptions" in kinds), self.attempt),
            (8 * self.is_guarded, self.risk),
            (heavy * (self.depth < 3 and bool(self.module.recursive)), self.recur),
            (heavy * ("containers" in kinds), self.containers),
            (heavy * ("arrays" in kinds), self.long_arrays),
        ]
        weights, actions = zip(*ways, strict=True)
        self.module.random.choices(actions, weights)[0]()

    def report(self, value):
        """Make it count towards a result."""
        name = self.module.fresh("v")
        self.emit(f"{name} = {value.text}")
        self.variables[name] = value.type
        if "i" in self.variables:
            self.emit(f"reports[i, {self.module.reported % REPORTS}] = {name}")
            self.module.reported += 1

    def declare(self, kind=None):
        kind, name = kind or self.module.any_type(), self.module.fresh("v")
        self.emit(f"{name} = {self.of_type(kind)}")
        self.variables[name] = kind

    def assign(self):
        name = self.pick([name for name in self.variables if name.startswith("v")])
        kind = self.variables[name]
        times = "*=" if self.may_multiply(kind) else "-="
        if isinstance(kind, Record) and "({0} + {1})" in kind.makings and self.chance(0.5):
            self.emit(f"{name} += {self.of_type(kind, 0)}")
        elif not is_number(kind):
            self.emit(f"{name} = {self.of_type(kind)}")
        elif kind is not int and self.chance(0.5):
            self.emit(f"{name} {self.pick(['+=', '+=', '-=', times])} {self.of_type(kind)}")
        else:
            self.emit(f"{name} = {self.converted(self.binary(1, Expression(name, kind)), kind)}")

    def store(self):
        if not (rows := self.named(lambda kind: isinstance(kind, Row))):
            return self.assign()
        kind = self.variables[name := self.pick(rows)]
        place = f"{name}{'.flat' * self.chance(0.1)}[{self.index()}]"
        if name in _ROWS and self.chance(0.6):
            place = f"{'out' if name == 'mine' else 'more'}[i, {self.index()}]"
        if kind.is_private and self.chance(0.1) and name.startswith("v"):
            return self.emit(f"{name} = step({name})")
        if self.chance(0.12):
            others = self.named(lambda other: isinstance(other, Row) and other.dtype is kind.dtype)
            other, spans = (
                self.pick(others),
                self.pick([("1:", ":-1"), (":-1", "1:"), (":", "::-1")]),
            )
            return self.emit(f"{name}[{spans[0]}] {self.pick(['=', '+='])} {other}[{spans[1]}]")
        if self.chance(0.15):
            other = (
                f"{self.pick(self.named(lambda other: other == kind))}[{self.pick(range(WIDTH))}]"
            )
            return self.emit(f"{place}, {other} = {other}, {self.of_type(kind.dtype, 0)}")
        return self.emit(f"{place} {self.pick(['=', '+='])} {self.of_type(kind.dtype)}")

    def keep_a_list(self):
        if lists := self.named(lambda kind: kind == "list"):
            self.emit(f"{self.pick(lists)}[{self.index()}] = {self.of_type(int)}")
        else:
            name = self.module.fresh("items")
            self.emit(f"{name} = [{self.of_type(int, 0)}, 1] * {WIDTH // 2}")
            self.emit(f"{name}[{self.index()}] = {self.of_type(int, 0)}")
            self.variables[name] = "list"

    def keep_records(self):
        if not self.named(lambda kind: kind == "records"):
            name = self.module.fresh("hits")
            dtype = "PACKED" if self.module.has_packed_records else "ALIGNED"
            self.emit(f"{name} = np.zeros({WIDTH}, {dtype})")
            self.variables[name] = "records"
        name, total = self.pick(self.named(lambda kind: kind == "records")), self.module.fresh("v")
        changes = [
            f"{name}[1:] = {name}[:-1]",
            f"{name} = {name}[TABLE[2] % {WIDTH}]",
            f"{name}['small'] += 1",
        ]
        self.emit(
            f"{name}[{self.index()}] = (3, {self.of_type(int, 0)})",
            self.pick(changes),
            f"{total} = int({name}['large'].sum() + {name}[{self.index()}]['small']) % 1009",
        )
        self.variables[total] = int

    def grow(self):
        """A list that is never empty, and perhaps a set and a dict, all of bounded size."""
        value, total = self.of_type(int, 0), self.module.fresh("v")
        if not self.named(lambda kind: kind == "growing") or self.chance(0.15):
            name = self.module.fresh("grown")
            made = self.pick([f"[{value}]", f"[k for k in range({value} % 4 + 1) if k != 2]"])
            self.emit(f"{name} = {made}", f"{name}.append(3)")
            self.variables[name] = "growing"
        name, other = (self.pick(self.named(lambda kind: kind == "growing")) for _ in "ab")
        adds = [
            f"{name}.append({value})",
            f"{name}.insert({self.index()}, {value})",
            f"heapq.heappush({name}, {value})",
            f"{name} += {other}[-2:]",
            f"{name} = {other}[::2] + [{value}]",
        ]
        takes = [f"{name}.pop()", f"heapq.heappop({name})", f"del {name}[{value} % len({name})]"]
        reads = [
            f"{name}[{value} % len({name})] + len({other})",
            f"sum(k * at for at, k in enumerate({name})) + ({value} in {other})",
            f"int(np.array({name})[-1]) + ({name} < {other})",
            f"sorted({{k % 5 for k in {name}}})[-1]",
            f"{{k % 3: k for k in {name}}}.get(1, -1)",
            f"heapq.nlargest(2, [[k % 3, k] for k in {name}])[-1][1]",
        ]
        self.emit(
            *self.pick(
                [
                    *[[f"if len({name}) < 30:", f"    {self.pick(adds)}"]] * 3,
                    [f"if len({name}) > 1:", f"    {self.pick(takes)}"],
                    [self.pick([f"{name} = {other}", f"{name}.sort()", f"{name}[-1] = {value}"])],
                ]
            ),
            f"{total} = ({self.pick(reads)}) % 1000",
        )
        self.variables[total] = int
        if self.depth < 4 and self.chance(0.3):
            self.emit(f"for _ in range({value} % 4):")
            outer, self.depth = dict(self.variables), self.depth + 1
            self.grow()
            self.variables, self.depth = outer, self.depth - 1

    def nest(self):
        """It reads the variables as they are when it is called."""
        name, taken, result = (
            self.module.fresh("nested"),
            *(self.module.number_type() for _ in "ab"),
        )
        outer = {n: kind for n, kind in self.variables.items() if not isinstance(kind, Function)}
        scope = Expressions(self.module, {**outer, "t": taken})
        scope.is_repeated = True
        body = scope.of_type(result)
        self.emit(
            *self.pick([[f"{name} = lambda t: {body}"], [f"def {name}(t):", f"    return {body}"]])
        )
        self.variables[name] = Function(name, [taken], result)

    def keep_a_counter(self):
        if counters := self.named(lambda kind: kind == "counter"):
            first, second, value = self.pick(counters), self.pick(counters), self.of_type(int, 0)
            forms = [f"{first}.add({value})", f"{first}.last = {value}", f"{first} = {second}"]
            self.emit(self.pick([*forms, f"{first} = Counter({second}.last)"]))
        if not counters or self.chance(0.3):
            name = self.module.fresh("held")
            self.emit(f"{name} = Counter({self.of_type(int, 0)})", f"{name}.add(2)")
            self.variables[name] = "counter"

    def maybe(self):
        name, kind = self.module.fresh("x"), self.module.number_type()
        self.emit(f"{name} = {self.of_type(kind, 0)} if {self.condition(0)} else None")
        self.block(f"if {name} is not None:", is_together=False, variables={name: kind})

    def either(self):
        """One name for a row of an argument and for a new array."""
        if not (rows := self.named(lambda kind: isinstance(kind, Row) and not kind.is_private)):
            return self.assign()
        name, row, total = self.module.fresh("either"), self.pick(rows), self.module.fresh("v")
        dtype = self.variables[row].dtype
        self.emit(f"{name} = {row}", f"for _ in range({self.of_type(int, 0)} % 3):")
        self.emit(f"    {name} = {name}[::-1] + {row}")
        self.emit(f"{name}[{self.index()}] += {self.of_type(dtype, 0)}")
        self.emit(f"{total} = {name}[{self.index()}]")
        self.variables[total] = dtype
        return None

    def match(self):
        self.emit(f"match {self.of_type(int, 0)} % 3, {self.of_type(int, 0)}:")
        name = self.module.fresh("x")
        self.depth += 1
        self.block(f"case 0 | 2, {name} if {name} > 1:", is_together=False, variables={name: int})
        self.block(f"case {self.pick(['_', '(1, _)'])}:", is_together=False)
        self.depth -= 1

    def swap(self):
        names = [name for name in self.variables if name.startswith("v")]
        kind = self.variables[first := self.pick(names)]
        others = [name for name in names if self.variables[name] == kind and name != first]
        if others:
            second = self.pick(others)
            self.emit(
                f"{first}, {second} = {second}, {self.pick([first, first, self.of_type(kind)])}"
            )
        else:
            self.declare(kind)

    def scatter(self):
        row, name = self.pick([(0, "add"), (0, "add"), (1, "max")])
        self.emit(
            f"ol.atomic_{name}(tally, ({row}, {self.index()}), {self.of_type(self.module.tallied)})"
        )

    def block(self, head, *, is_together, in_loop=None, variables=(), first=(), last=()):
        saved = dict(self.variables), self.in_loop, self.is_together, self.is_repeated
        self.emit(head)
        self.is_repeated |= head.startswith(("for", "while"))
        self.variables.update(variables)
        self.is_together &= is_together
        self.in_loop = (self.in_loop if in_loop is None else in_loop) and not self.is_together
        self.depth += 1
        self.emit(*first)
        self.statement()
        while self.budget > 0 and self.chance(0.55):
            self.statement()
        self.emit(*last)
        self.depth -= 1
        self.variables, self.in_loop, self.is_together, self.is_repeated = saved

    def branch(self):
        is_together = self.is_together and self.chance(0.6)
        condition = f"n > {self.pick(range(4))}" if is_together else self.condition()
        self.block(f"if {condition}:", is_together=is_together)
        if self.chance(0.3):
            self.block("else:", is_together=is_together)

    def loop(self):
        c, j, item = map(self.module.fresh, "cjx")
        ends = [str(self.pick(range(1, WIDTH + 1)))] * 3 + ["SETTINGS.size", f"n % {WIDTH + 1}"]
        end = self.pick(ends if "n" in self.variables else ends[:-1])
        if not (is_together := self.chance(0.7)):
            end = f"{self.of_type(int, 0)} % {WIDTH + 1}"
        counter, count = {c: int}, [f"{c} += 1"]
        forms = [
            (f"for {c} in range({end}):", counter),
            (f"for {c} in range({end}):", counter),
            (f"for {c} in range({end} - 1, -1, -1):", counter),
            (f"for {c} in reversed(range(0, {end}, 2)):", counter),
            (f"for {c}, {item} in zip(range({end}), WEIGHTS):", {c: int, item: int}),
        ]
        for name in self.named(lambda kind: isinstance(kind, Row))[-1:]:
            forms += [
                (
                    f"for {c}, {item} in enumerate({name}):",
                    {c: int, item: self.variables[name].dtype},
                )
            ]
        if "i" in self.variables and not is_together:
            forms += [(f"for {j} in range(offsets[i], offsets[i + 1]):", {j: int})] * 3
            forms += [
                (f"for {j} in range({self.pick(['len(a)', 'i // 2, i + 1'])}):", {j: int})
            ] * 3
        if self.chance(0.75):
            head, variables = self.pick(forms)
            is_together &= "enumerate(v" not in head  # each work-item may have chosen another row
            self.block(head, is_together=is_together, in_loop=True, variables=variables)
        elif self.chance(0.25):
            kind = self.pick([np.int8, np.int16, np.int32])
            self.emit(f"{item} = {spelling(kind)}(-2)")
            head, last = f"while {item} < {end} - 2:", [f"{item} += 1"]
            self.block(
                head, is_together=is_together, in_loop=False, variables={item: kind}, last=last
            )
        else:
            self.emit(f"{c}, {item} = 0, {end}")
            head, first = self.pick(
                [
                    (f"while {c} < {item}:", []),
                    (f"while {item} > {c}:", []),
                    ("while True:", [f"if {c} >= {item}:", "    break"]),
                ]
            )
            self.block(
                head,
                is_together=is_together,
                in_loop=False,
                variables=counter,
                first=first,
                last=count,
            )
        if self.chance(0.05):
            self.block("else:", is_together=False)

    def leave(self):
        ways = ["break", "continue"] * 2 * self.in_loop
        ways.append(f"return {self.of_type(self.result)}" if self.result else "return")
        self.emit(f"if {self.condition()}:", f"    {self.pick(ways)}")

    def cooperate(self):
        name, kind = self.module.fresh("v"), self.module.tallied
        if self.chance(0.1):
            self.emit(self.pick(["ol.fence()", "ol.group_sort(front)"]))
        if self.chance(0.3):
            operation = self.pick(["sum", "max", "scan"])
            self.emit(f"{name} = ol.group_{operation}({self.of_type(kind)})")
        else:
            other = self.pick(["-1 - local", "local - 1", f"{self.of_type(int, 0)} % {self.group}"])
            value = self.of_type(kind)
            self.emit(f"{name} = front[{other}]", f"back[local] = {value}", "ol.barrier()")
            self.emit("front, back = back, front")
        self.variables[name] = kind

    def share(self):
        kind = spelling(self.module.tallied)
        self.emit(*(f"{name} = ol.shared({self.group}, {kind})" for name in ("front", "back")))
        self.emit("local = ol.local_id()", "front[local] = back[local] = i", "ol.barrier()")
