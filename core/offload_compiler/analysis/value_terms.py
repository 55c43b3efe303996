"""The term of a footprint for each pure operation."""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.analysis.terms import Terms

_POSITIONS = ("global_id", "local_id", "group_id", "global_size", "group_size")
_MODULAR = ("add", "sub", "mul", "neg", "shl", "not", "cast", "bitcast")
_OF_EXACT_OPERANDS = ("min", "max", "and", "or", "xor", "floordiv", "mod")
_UFUNCS = {"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide", "neg": "negative"}
_UFUNCS |= {name: name for name in ("abs", "sqrt", "floor", "ceil", "trunc", "rint")}
_UFUNCS |= {"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"}
_UFUNCS |= {"eq": "equal", "ne": "not_equal"}


class ValueTerms:
    """A signed integer of 32 or 64 bits that is used as an index is taken not to have wrapped, and
    so is one that is compared, unless `compares_exactly`. A pointer is the number of its array."""

    def __init__(self, kernel: ir.Kernel, terms: Terms, compares_exactly: bool) -> None:
        self._compares_exactly = compares_exactly
        self._kernel, self._terms, self._ranges = kernel, terms, ranges_of(kernel)
        self.known: dict[ir.Value, int] = {}
        self._may_have_wrapped: dict[ir.Value, int] = {}
        """And at how many bits."""

    def __getitem__(self, value: ir.Value) -> int:
        if isinstance(value, ir.Const):
            return self._terms.constant(value.value)
        if value not in self.known:  # it is the same in each round of a loop that lies ahead
            assert value.source is not None
            self.define(value.source)
        return self.known[value]

    def define(self, op: ir.Op) -> None:
        if op.result not in self.known:
            self.known[op.result] = self._term(op, [self[arg] for arg in op.args])

    def _term(self, op: ir.Op, args: Sequence[int]) -> int:
        terms, name, type = self._terms, op.name, op.result.type
        if name in _POSITIONS:
            return terms.make(name, info=op.number)
        if name in ("select", "assume"):
            return terms.select(*args) if name == "select" else args[0]
        if not args:
            return terms.unknown() if ir.OPS[name].scope is ir.Scope.SUBGROUP else terms.mix(())
        if (source := op.args[0].type).is_pointer:
            array = terms.value_of(args[0])
            if array is None or array < 0:
                return args[0]
            is_argument = array < len(self._kernel.function.params)
            return terms.make("word", info=array) if is_argument else terms.unknown()
        if source.is_float or type.is_float:
            return self._of_floats(op, args)
        if name in ir.COMPARISONS:
            args = [*map(self._exact, op.args)] if self._compares_exactly else args
            left, right = args[::-1] if name in ("gt", "le") else args
            found = terms.make("eq" if name in ("eq", "ne") else "lt", left, right)
            return terms.negation(found) if name in ("ne", "le", "ge") else found
        if type.is_bool:
            return self._of_truths(op, args)
        if name in _MODULAR:
            return self._wrapped(op, self._modular(op, args))
        exact = [self._exact(arg) for arg in op.args]
        if name == "abs":
            return self._wrapped(
                op, terms.make("max", *exact, terms.make("sub", terms.false, *exact))
            )
        if name == "shr":
            return terms.make(name, exact[0], self._count(op))
        return terms.make(name, *exact) if name in _OF_EXACT_OPERANDS else terms.mix(args)

    def _of_floats(self, op: ir.Op, args: Sequence[int]) -> int:
        type, is_fast = op.result.type, self._kernel.math == "fast" and not op.exact
        ufunc = _UFUNCS.get(op.name)
        if op.name == "cast" and not type.is_bool:
            ufunc = "positive" if type.is_float else "trunc"
        elif ufunc is None or is_fast:
            return self._terms.mix(args)
        return self._terms.make("float", *args, info=(ufunc, type.dtype.name))

    def _of_truths(self, op: ir.Op, args: Sequence[int]) -> int:
        terms = self._terms
        match op.name:
            case "not":
                return terms.negation(args[0])
            case "and" | "min":
                return terms.both(*args)
            case "or" | "max":
                return terms.either(*args)
            case "cast":
                return terms.negation(terms.make("eq", args[0], terms.false))
            case "xor":
                return terms.select(args[0], terms.negation(args[1]), args[1])
        return terms.mix(args)

    def _modular(self, op: ir.Op, args: Sequence[int]) -> int:
        terms = self._terms
        match op.name:
            case "add":
                return terms.add(*args)
            case "neg" | "not":
                return terms.make("sub", terms.constant(-(op.name == "not")), args[0])
            case "shl":
                return terms.make("shl", args[0], self._count(op))
            case "cast" | "bitcast":
                return args[0]
        return terms.make(op.name, *args)

    def _count(self, shift: ir.Op) -> int:
        count, bits = shift.args[1], shift.result.type.bits
        if self._ranges[count][0] >= 0 and self._ranges[count][1] < bits:
            return self[count]
        return self._terms.make("mod", self[count], self._terms.constant(bits))

    def _wrapped(self, op: ir.Op, term: int) -> int:
        type = op.result.type
        is_widening = op.name == "cast" and self._ranges.fits(op.args[0], type)
        if is_widening and op.args[0] in self._may_have_wrapped:
            self._may_have_wrapped[op.result] = self._may_have_wrapped[op.args[0]]
        if is_widening or self._ranges[op.result] != (type.min, type.max):
            return term
        if not type.is_signed or type.bits < 32:
            return self._terms.make("wrap", term, info=(type.bits, type.is_signed))
        is_large = op.name in ("mul", "shl") or type.bits == 32
        if is_large or any(arg in self._may_have_wrapped for arg in op.args):
            self._may_have_wrapped[op.result] = type.bits
        return term

    def _exact(self, value: ir.Value) -> int:
        if value in self._may_have_wrapped:
            return self._terms.make("wrap", self[value], info=(self._may_have_wrapped[value], True))
        return self[value]
