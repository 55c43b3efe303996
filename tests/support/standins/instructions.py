"""Each PTX instruction as C, with the meaning that NVIDIA's manual of the ISA gives it."""

import re
import struct

SIZES = {f"{kind}{bits}": bits // 8 for kind in "busf" for bits in (8, 16, 32, 64)} | {"pred": 1}
POSITIONS = {"%tid": 0, "%ctaid": 1, "%ntid": 2, "%nctaid": 3}
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
COMPARISONS |= {"lo": "<", "ls": "<=", "hi": ">", "hs": ">="}
ROUNDINGS = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
ATOMICS = {
    "add": "{a} + {b}",
    "and": "{a} & {b}",
    "or": "{a} | {b}",
    "xor": "{a} ^ {b}",
    "exch": "{b}",
    "min": "{b} < {a} ? {b} : {a}",
    "max": "{b} > {a} ? {b} : {a}",
    "cas": "{a} == {b} ? {c} : {a}",
}
# a, b and c have the instruction's type; B, C and D are the same operands as u32; n is the width.
INTEGERS = ATOMICS | {
    "mov": "{a}",
    "sub": "{a} - {b}",
    "neg": "-{a}",
    "abs": "{a} < 0 ? -{a} : {a}",
    "div": "{b} ? (s128){a} / {b} : -1",
    "rem": "{b} ? (s128){a} % {b} : -1",
    "not": "~{a}",
    "shl": "{B} >= {n} ? 0 : (u64){a} << {B}",
    "shr": "(s128){a} >> ({B} > {n} ? {n} : {B})",
    "brev": "reverse_bits({a}, {n})",
    "bfe": "extract_bits({a}, {B} & 255, {C} & 255, {n}, {signed})",
    "bfi": "insert_bits({a}, {b}, {C} & 255, {D} & 255, {n})",
    "prmt": "permute({a}, {b}, {c})",
}
COUNTS = {"popc": "__builtin_popcountll({a})", "clz": "{a} ? __builtin_clzll({a}) - 64 + {n} : {n}"}
FLOATS = {
    "mov": "{a}",
    "add": "{a} + {b}",
    "sub": "{a} - {b}",
    "mul": "{a} * {b}",
    "div": "{a} / {b}",
    "rcp": "1 / {a}",
    "neg": "-{a}",
    "ex2": "__builtin_exp2f({a})",
    "lg2": "__builtin_log2f({a})",
    "sin": "__builtin_sinf({a})",
    "cos": "__builtin_cosf({a})",
    "rsqrt": "1 / __builtin_sqrt{f}({a})",
    "sqrt": "__builtin_sqrt{f}({a})",
    "abs": "__builtin_fabs{f}({a})",
    "fma": "__builtin_fma{f}({a}, {b}, {c})",
    "min": "__builtin_fmin{f}({a}, {b})",
    "max": "__builtin_fmax{f}({a}, {b})",
    "copysign": "__builtin_copysign{f}({b}, {a})",
}


class Invalid(Exception):
    pass


def c_name(name):
    return "_" + name.replace("%", "r_").replace("$", "_S")


def number(text, type="u64"):
    """Its bits."""
    if re.fullmatch(r"0[fFdD][\da-fA-F]+", text):
        return int(text[2:], 16)
    if "." in text:
        return int.from_bytes(struct.pack("f" if type == "f32" else "d", float(text)), "little")
    return int(text.rstrip("U"), 0)


def translate(text, addresses, site):
    guard, opcode, rest = re.fullmatch(r"(?:@(\S+)\s+)?([\w.:]+)\s*(.*)", text, re.DOTALL).groups()
    operands = re.findall(r"\{[^}]*\}|\([^)]*\)|\[[^]]*\]|[^\s,]+", rest)
    instruction = Instruction(opcode, operands, addresses, site)
    method = getattr(instruction, f"do_{instruction.name}", instruction.compute)
    return f"if ({instruction.truth(guard)}) {{ {method()} }}" if guard else method()


class Instruction:
    def __init__(self, opcode, operands, addresses, site):
        self.opcode, self.operands, self.addresses, self.site = opcode, operands, addresses, site
        self.name, *self.options = opcode.split(".")
        self.types = [option for option in self.options if option in SIZES]
        self.type = self.types[-1] if self.types else "u32"
        self.bits = 8 * SIZES[self.type]
        if {"sat", "rz", "rm", "rp", "cc"} & set(self.options):
            raise Invalid(f"{opcode} is not modelled")

    def value(self, text, type=None):
        type = type or self.type
        if text.partition(".")[0] in POSITIONS:
            return f"position({POSITIONS[text[:-2]]}, {'xyz'.index(text[-1])})"
        if text in self.addresses or text == "%laneid":
            return self.addresses.get(text, "lane()")
        if not re.match(r"-?\d", text):
            return self.flushed(f"{c_name(text)}.{type}", type)
        bits = number(text, type) % 2**64
        return f"(reg){{{int(bits != 0) if type == 'pred' else bits}ull}}.{type}"

    def flushed(self, expression, type):
        return f"flush({expression})" if type == "f32" and "ftz" in self.options else expression

    def truth(self, text):
        return "!" * text.startswith("!") + self.value(text.lstrip("!"), "pred")

    def assign(self, expression, type=None, target=None):
        """An integer is extended to the whole register."""
        type, target = type or self.type, c_name(target or self.operands[0])
        if target == "__":
            return ""
        if type == "pred":
            return f"{target}.pred = ({expression}) & 1;"
        return f"{target}.{type if type[0] == 'f' else 'u64'} = ({type})({self.flushed(expression, type)});"

    def expand(self, template, operands):
        names = dict(zip("abc", map(self.value, operands), strict=False))
        names |= dict(zip("ABCD", (self.value(o, "u32") for o in operands), strict=False))
        single = "f" * (self.type == "f32")
        return template.format(**names, n=self.bits, f=single, signed=int(self.type[0] == "s"))

    def compute(self):
        if self.name in COUNTS:
            return self.assign(self.expand(COUNTS[self.name], self.operands[1:]), "u32")
        if (template := (FLOATS if self.type[0] == "f" else INTEGERS).get(self.name)) is None:
            raise Invalid(f"unknown instruction {self.opcode}")
        return self.assign(self.expand(template, self.operands[1:]))

    def do_mov(self):
        target, source = (re.findall(r"[^\s{},]+", operand) for operand in self.operands)
        width = self.bits // max(len(target), len(source))
        if len(source) > 1:
            parts = (
                f"(u64){self.value(p, f'u{width}')} << {n * width}" for n, p in enumerate(source)
            )
            return self.assign(" | ".join(parts))
        if len(target) == 1:
            return self.compute()
        whole = self.value(source[0])
        return "".join(
            self.assign(f"{whole} >> {n * width}", f"u{width}", p) for n, p in enumerate(target)
        )

    def do_mul(self):
        if self.type[0] == "f":
            return self.compute()
        kind, result = self.type[0], self.type
        product = self.expand(f"({kind}128){{a}} * {{b}}", self.operands[1:3])
        if "wide" in self.options:
            result = f"{kind}{2 * self.bits}"
        elif "hi" in self.options:
            product = f"({product} >> {self.bits})"
        added = "".join(f" + {self.value(operand, result)}" for operand in self.operands[3:])
        return self.assign(product + added, result)

    do_mad = do_mul

    def do_shf(self):
        count = "({C} > 32 ? 32 : {C})" if "clamp" in self.options else "({C} & 31)"
        shifted = f"<< {count} >> 32" if "l" in self.options else f">> {count}"
        return self.assign(self.expand(f"((u64){{b}} << 32 | {{a}}) {shifted}", self.operands[1:]))

    def do_selp(self):
        type = f"b{self.bits}"
        first, second = (self.value(operand, type) for operand in self.operands[1:3])
        return self.assign(f"{self.truth(self.operands[3])} ? {first} : {second}", type)

    def do_setp(self):
        test, unordered = self.options[0], "({a} != {a} || {b} != {b})"
        if test in ("nan", "num"):
            template = "!" * (test == "num") + unordered
        else:
            template = f"{{a}} {COMPARISONS[test[:2]]} {{b}}"
            template = f"{unordered} || {template}" if test[2:] else f"!{unordered} && {template}"
        if len(self.operands) > 3 or "|" in self.operands[0]:
            raise Invalid(f"this form of {self.opcode} is not modelled")
        return self.assign(self.expand(template, self.operands[1:]), "pred")

    def do_cvt(self):
        (target, source), value = self.types, self.value(self.operands[1])
        for option in ROUNDINGS.keys() & self.options:
            value = f"__builtin_{ROUNDINGS[option]}({value})"
        if source[0] == "f" and target[0] != "f":
            bits = 8 * SIZES[target]
            nan = (source == "f64" or bits == 64) << bits - 1
            low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1)) if target[0] == "s" else (0, 2**bits)
            value = (
                f"{value} != {value} ? {nan}ull : {value} >= {high}.0 ? {high - 1}ull : "
                f"{value} <= {low}.0 ? {low % 2**64}ull : (u64)({target}){value}"
            )
        return self.assign(value, target)

    def do_cvta(self):
        tag = "SHARED_TAG" if "shared" in self.options else 0
        return self.assign(f"{self.value(self.operands[1])} ^ {tag}", "u64")

    def pointer(self, text, count=1):
        base, _, offset = text[1:-1].replace(" ", "").partition("+")
        spaces = {
            "global": "global",
            "const": "global",
            "shared": "shared",
            "local": "",
            "param": "",
        }
        space = next((spaces[o] for o in self.options if o in spaces), "generic")
        type = "u32" if {"shared", "local"} & set(self.options) else "u64"
        address = f"(u64)({type})({self.value(base, type)} + {offset or 0})"
        check = f"{space}_at({address}, {count * SIZES[self.type]})" if space else address
        return f"{self.type} *p = ({self.type} *){check};"

    def do_ld(self):
        targets = re.findall(r"[^\s{},]+", self.operands[0])
        loads = "".join(self.assign(f"p[{n}]", target=t) for n, t in enumerate(targets))
        return f"{{ {self.pointer(self.operands[1], len(targets))} {loads} }}"

    def do_st(self):
        values = re.findall(r"[^\s{},]+", self.operands[1])
        stores = "".join(f"p[{n}] = {self.value(v)};" for n, v in enumerate(values))
        return f"{{ {self.pointer(self.operands[0], len(values))} {stores} }}"

    def do_atom(self):
        operands = self.operands[self.name == "atom" :]
        template = next(ATOMICS[option] for option in self.options if option in ATOMICS)
        new = self.expand(template.replace("{a}", "old"), ["0", *operands[1:]])
        result = self.assign("old") if self.name == "atom" else ""
        return f"{{ {self.pointer(operands[0])} {self.type} old = *p; *p = {new}; {result} }}"

    do_red = do_atom

    def do_bra(self):
        return f"goto {c_name(self.operands[0])};"

    def do_brx(self):
        index, *labels = self.operands
        cases = (f"case {at}: goto {c_name(label)};" for at, label in enumerate(labels))
        return f"switch ({self.value(index)}) {{ {' '.join(cases)} }}"

    def do_ret(self):
        return "return;"

    do_exit = do_ret

    def do_trap(self):
        return 'fail("a trap");'

    def do_call(self):
        name = next(operand for operand in self.operands if operand[0] != "(")
        passed = [n for o in self.operands if o[0] == "(" for n in re.findall(r"[\w$]+", o)]
        return f"{c_name(name)}({', '.join(map(c_name, passed))});"

    def do_bar(self):
        return f"barrier({self.site});"

    do_barrier = do_bar

    def do_membar(self):
        return ";"

    do_fence = do_membar

    def do_activemask(self):
        return self.assign("1u << lane()")  # lanes may run apart, so it promises no more

    def do_vote(self):
        _, condition, mask = self.operands
        if "ballot" not in self.options:
            raise Invalid(f"{self.opcode} is not modelled")
        return self.assign(f"vote({self.site}, {self.value(mask)}, {self.truth(condition)})")

    def do_shfl(self):
        value, lane, _, mask = map(self.value, self.operands[1:])
        if "bfly" in self.options:
            lane = f"lane() ^ {lane}"
        elif "idx" not in self.options:
            raise Invalid(f"{self.opcode} is not modelled")
        return self.assign(f"shuffle({self.site}, {mask}, {value}, {lane})")
