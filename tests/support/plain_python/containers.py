"""Containers within containers, which share parts. No list is empty, and each dict has a 0."""

from typing import NamedTuple

from plain_python.expressions import Expression

HELPERS = """\
def add_to(items, item):
    items.append(item)
    return items
def put(table, key, item):
    table[key] = item
    return table"""


class Nest(NamedTuple):
    """The type of a container."""

    holder: str
    item: object = int


ARRAY, SET = Nest("array"), Nest("set")


class Containers:
    """A part of Body."""

    def containers(self):
        if not self._nests() or self.chance(0.25):
            name, kind = self.module.fresh("nest"), self._nest_type(self.pick([1, 1, 2]))
            self.emit(f"{name} = {self._made(kind)}")
            self.variables[name] = kind
        for _ in range(self.pick([1, 2, 3])):
            lines = self._change(*self.pick(self._parts()))
            if self.chance(0.3):
                head = self.pick(["for _ in range({} % 4):", "if {} % 2:"])
                lines = [head.format(self.of_type(int, 0)), *(f"    {line}" for line in lines)]
            self.emit(*lines)
        name = self.pick(self._nests())
        self.report(Expression(self._digest(name, self.variables[name]), int))

    def _nests(self):
        return self.named(lambda kind: isinstance(kind, Nest))

    def _nest_type(self, depth):
        if depth == 0:
            return self.pick([ARRAY, ARRAY, SET, Nest("list"), Nest("list"), Nest("dict")])
        return Nest(self.pick(["list", "list", "dict", "dict", "pair"]), self._nest_type(depth - 1))

    def _parts(self):
        """An expression for each container that a variable reaches, with its type."""
        parts = [(name, self.variables[name]) for name in self._nests()]
        for text, kind in parts:
            if kind.item is not int:
                keys = {"list": [0, -1, f"{self.of_type(int, 0)} % len({text})"], "dict": [0]}
                parts.append((f"{text}[{self.pick(keys.get(kind.holder, [1]))}]", kind.item))
        return parts

    def _made(self, kind):
        number = self.of_type(int, 0)
        if kind is int:
            return number
        if (same := [text for text, other in self._parts() if other == kind]) and self.chance(0.4):
            return self.pick(same)
        if kind == ARRAY:
            return self.pick([f"ramp({number} % 5 + 1, 2)", f"np.full(3, {number})"])
        if kind == SET:
            return f"{{{number} % 5, 1}}"
        item, counter = self._made(kind.item), self.module.fresh("k")
        clause = f"for {counter} in range({number} % 3 + 1)"
        forms = {
            "list": [f"[{item}]", f"([{item}] * 2)", f"add_to([], {item})", f"[{item} {clause}]"],
            "dict": [f"{{0: {item}}}", f"put({{}}, 0, {item})", f"{{{counter}: {item} {clause}}}"],
            "pair": [f"({number}, {item})"],
        }
        return self.pick(forms[kind.holder])

    def _change(self, text, kind):
        number, item = self.of_type(int, 0), self._made(kind.item)
        key, at = f"{number} % 4", f"{number} % len({text})"
        forms = {
            "array": [[f"{text}[{at}] += 3"], [f"{text}[:] = {text}[::-1] % 50 * 2"]],
            "set": [
                *([f"{text}.add({key})"], [f"{text}.discard({key})"]),
                [f"{text}.update(len({text}) % 7 for _ in range({key}))"],
            ],
            "list": [
                *([f"{text}.append({item})"], [f"add_to({text}, {item})"], [f"{text}.reverse()"]),
                *([f"{text}.insert({at}, {item})"], [f"{text}[{at}] = {item}"]),
                [f"{text}.extend({self._made(kind)}[:2])"],
                [f"if len({text}) > 1:", f"    {text}.pop({at})"],
            ],
            "dict": [
                *([f"{text}[{key}] = {item}"], [f"put({text}, {key}, {item})"]),
                [f"{text}.setdefault({key}, {item})"],
                [f"if {key} + 1 in {text}:", f"    del {text}[{key} + 1]"],
            ],
        }.get(kind.holder, [["pass"]])
        if kind.holder == "dict" and getattr(kind.item, "holder", "") == "list":
            made = self._made(kind.item.item)
            forms += [[f"{text}.setdefault({key}, []).append({made})"]] * 2
        if text in self.variables:
            forms += [[f"{text} = {self._made(kind)}"]]
            forms += [[f"{text} = {text}[::-1][:3] + [{item}]"]] * (kind.holder == "list")
            forms += [[f"{text} = [{item}, *{text}[:3], {item}]"]] * (kind.holder == "list")
        return self.pick(forms)

    def _digest(self, text, kind):
        if kind is int:
            return text
        if kind == ARRAY:
            return f"digest({text})"
        if kind == SET:
            return f"sum(sorted({text})[-2:])"
        if kind.holder == "pair":
            return f"(({text}[0] + {self._digest(f'{text}[1]', kind.item)}) % 1009)"
        at, key, item = map(self.module.fresh, "kkk")
        term = f"({at} + 1) * {self._digest(item, kind.item)}"
        if kind.holder == "list":
            return f"(sum({term} for {at}, {item} in enumerate({text})) % 1009)"
        clause = f"for {at}, ({key}, {item}) in enumerate({text}.items())"
        return f"(sum({term} + {key} {clause}) % 1009)"
