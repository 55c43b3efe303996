"""What a module defines ahead of its kernel: classes, closures and helpers."""

from plain_python.control import Recursive
from plain_python.expressions import Expressions, Function, Record, Row, is_float
from plain_python.statements import Body

_INT_FIELD = "key"


def define_class(module):
    pick, chance = module.random.choice, module.chance
    name, is_tuple = module.fresh("Kind"), chance(0.5)
    fields = {_INT_FIELD: int, **{f"f{n}": module.number_type() for n in range(pick([1, 2]))}}
    record = Record(name, is_tuple, fields, list(fields), list(fields))
    record.readings = [(f"{{0}}.{field}", kind) for field, kind in fields.items()]
    constants = Expressions(module, {})
    is_ordered = is_tuple or chance(0.5)
    lines = [f"class {name}(NamedTuple):"]
    if not is_tuple:
        lines = [f"@dataclass(frozen=True, order={is_ordered})", f"class {name}:"]
    for field in fields:
        declaration = f"    {field}: object"
        if field == list(fields)[-1] and chance(0.6):
            default = constants.converted(
                constants.atom()._replace(text="3", type=int), fields[field]
            )
            options = pick(["", ", kw_only=True", ", compare=False"])
            declaration += f" = {default}" if is_tuple else f" = field(default={default}{options})"
            record.required.remove(field)
            if not is_tuple and "kw_only" in options:
                record.positional.remove(field)
        lines.append(declaration)
    if not is_tuple and chance(0.3):
        lines.append(f"    tag: int = field(default={pick(range(9))}, init=False)")
        fields["tag"] = int
        record.readings.append(("{0}.tag", int))
    lines.append(f"    LIMIT = {pick(range(9))}")
    record.readings.append(("{0}.LIMIT", int))
    lines += _methods(module, record, is_ordered)
    if chance(0.3):  # the name now means a subclass
        lines += [f"class {name}({name}):", f"    LIMIT = {pick(range(10, 20))}"]
        lines += _methods(module, record, is_ordered=True, most=1)
    if not any(map(is_float, fields.values())):  # Python takes a nan to equal itself in a tuple
        orders = ["==", "!=", *["<", ">="] * is_ordered]
        record.readings += [(f"int({{0}} {order} {{1}})", int) for order in orders]
        record.readings.append(("int({0} in ({1},))", int))
    record.readings.append(("(3 if {0} else 4)", int))
    module.lines += lines
    module.records.append(record)


def _methods(module, record, is_ordered, most=4):
    lines, pick = [], module.random.choice

    def scope(**variables):
        """Only fields are read, so that no method calls itself."""
        own = {f"self.{field}": kind for field, kind in record.fields.items()}
        return Expressions(module, {"self.LIMIT": int, **own, **variables})

    def made(holder, **variables):
        given = (f"{f}={scope(**variables).of_type(record.fields[f])}" for f in record.required)
        return f"{holder}({', '.join(given)})"

    other = {f"other.{field}": kind for field, kind in record.fields.items()}
    kind = module.number_type()
    method, getter, shared = map(module.fresh, ["method", "property", "classmethod"])
    choices = [
        (
            f"{method}(self, t=2)",
            scope(t=int).of_type(kind),
            (f"{{0}}.{method}({pick(['', 't={2}'])})", kind),
        ),
        (f"@property {getter}(self)", scope().of_type(kind), (f"{{0}}.{getter}", kind)),
        (
            f"@classmethod {shared}(cls, t)",
            "(cls.LIMIT + t) % 1009",
            (f"{{0}}.{shared}({{2}})", int),
        ),
        ("__call__(self, t)", scope(t=int).of_type(int), ("{0}({2})", int)),
        ("__getitem__(self, t)", scope(t=int).of_type(int), ("{0}[{2}]", int)),
        ("__contains__(self, t)", scope(t=int).condition(0), ("int({2} in {0})", int)),
        ("__bool__(self)", f"bool({scope().condition(0)})", None),
        ("__eq__(self, other)", f"self.{_INT_FIELD} % 3 == other.{_INT_FIELD} % 3", None),
        ("__add__(self, other)", made("type(self)", **other), "({0} + {1})"),
        ("__iadd__(self, other)", made("type(self)", **other), None),
        ("__rmul__(self, t)", made("type(self)", t=int), "({2} * {0})"),
        ("__neg__(self)", made("type(self)"), "(-{0})"),
    ]
    if not record.is_tuple:  # a tuple's _replace would call it
        choices.append(("__len__(self)", f"self.{_INT_FIELD} % 3", ("len({0})", int)))
    elif not record.makings:
        record.makings.append(f"{{0}}._replace({_INT_FIELD}={{2}})")
    if not is_ordered:
        choices.append(
            ("__gt__(self, other)", scope(**other).condition(0), ("int({0} < {1})", int))
        )
    for head, result, use in module.random.sample(choices, pick(range(1, most + 1))):
        if head.startswith("@"):
            decorator, head = head.split(" ", 1)
            lines.append(f"    {decorator}")
        lines += [f"    def {head}:", f"        return {result}"]
        if use is not None:
            (record.makings if isinstance(use, str) else record.readings).extend([use] * 2)
    return lines


def define_closures(module):
    """Two functions with one body, or two on one line."""
    first, second, maker = map(module.fresh, ("closure", "closure", "make"))
    taken, result = module.number_type(), module.number_type()
    scope = Expressions(module, {"t": taken, "held": int})
    body = scope.of_type(result)
    if module.chance(0.3):
        module.lines.append(
            f"{first} = lambda t, held=2: {body}; "
            f"{second} = lambda t, held=2: {scope.of_type(result)}"
        )
    else:
        module.lines += [f"def {maker}(held):", "    def inner(t):", f"        return {body}"]
        module.lines += ["    return inner", f"{first} = {maker}(3)"]
        module.lines.append(f"{second} = {module.random.choice(['negated', ''])}({maker}(-5))")
    module.functions += [Function(name, [taken], result) for name in (first, second)]


def define_helper(module):
    name, result = module.fresh("helper"), module.number_type()
    kinds = [
        module.number_type(),
        module.random.choice([module.any_type(), Row(False, module.stored)]),
    ]
    parameters = {module.fresh("v"): kind for kind in kinds}
    body = Body(module, parameters, result)
    body.fill(module.random.choice([1, 2]))
    body.emit(f"return {body.of_type(result)}")
    module.lines += [f"def {name}({', '.join(parameters)}):", *body.lines]
    module.functions.append(Function(name, kinds, result))


def define_recursive(module):
    """One function that calls itself, or two that call either."""
    pick = module.random.choice
    for _ in range(pick([1, 1, 2])):
        second = pick([module.any_type(), Row(False, module.stored), "growing"])
        result = pick([module.number_type(), module.number_type(), Row(True, module.private)])
        module.recursive.append(
            Recursive(module.fresh("descend"), [module.number_type(), second], result)
        )
    for name, kinds, result in module.recursive:
        parameters = {module.fresh("grown" if kind == "growing" else "v"): kind for kind in kinds}
        body = Body(module, {"left": int, **parameters}, result)
        body.emit("if left <= 0:", f"    return {body.of_type(result)}")
        for step in module.random.sample(
            [body.recur, body.statement, body.statement], pick([2, 3])
        ):
            step()
        body.emit(f"return {body.of_type(result)}")
        module.lines += [f"def {name}(left, {', '.join(parameters)}):", *body.lines]
