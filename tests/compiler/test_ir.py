"""The IR's text and its verifier."""

import pytest

import ir_cases
from offload_compiler.ir.parser import ParseError, parse_kernel
from offload_compiler.ir.printer import format_kernel
from offload_compiler.ir.verifier import InvalidIR, verify


def function_with(*lines):
    head = ["function f(%a: global pointer, %n: int64, %x: float32):", "  end:"]
    return "\n".join([*head, *(f"    {line}" for line in lines)])


@pytest.mark.parametrize("name", ir_cases.PASSES)
def test_what_is_printed_is_parsed_back(name):
    texts = [case.after for case in ir_cases.cases_of(name) if case.after]
    assert [format_kernel(parse_kernel(text)) for text in texts] == texts


@pytest.mark.parametrize("constant", ["-0.0:float32", "inf", "nan:float16", "255:uint8", "True"])
def test_a_constant_keeps_its_type_and_value(constant):
    kernel = parse_kernel(function_with(f"message<0> {constant}", "leave end()"))
    assert f"message<0> {constant}\n" in format_kernel(kernel)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("%1: int64 = plus %n, 1", "line 3: 'plus' is not known"),
        ("%1: int64 = add %m, 1", "line 3: '%m' is not known"),
        ("%1: int65 = add %n, 1", "line 3: 'int65' is not known"),
        ("%1: int64 = load %a", "line 3: '%a' is not an address"),
    ],
)
def test_bad_text_is_refused_with_its_line(line, message):
    with pytest.raises(ParseError, match=message):
        parse_kernel(function_with(line))


COUNT = "for %j: int64 from 0 to %n with (%s: float32 reduce add) = (%x):"


def axis(head, *lines):
    return ["b:", f"  {head}", *(f"    {s}" for s in ("leave b() if done", *lines)), "leave end()"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["%1: int64 = add %n, %x", "leave end()"], "add is `N N -> N`"),
        (["%1: int64 = sqrt %n", "leave end()"], "sqrt is `F -> F`"),
        (["%1: int64 = lt %n, 0", "leave end()"], "lt is `N N -> bool`"),
        (["store (%a + 0)[%x of %n by 4], %x", "leave end()"], "store is `address element ->`"),
        (["%1: int64 = neg %n"], "a block ends with no jump"),
        (["leave end()", "leave end()"], "cannot be reached"),
        (["leave end(%n)"], r"a jump gives \[int64\] where \[\] is wanted"),
        (["leave end() if %n", "leave end()"], "condition is not a bool"),
        (["b:", "  leave b()", "leave b()"], "not around it"),
        (["b:", "  %1: int64 = neg %n", "  leave b()", "message<0> %1"], "out of its scope"),
        (["loop with (%s: int64) = (0):", "  again(%x)"], "the end of a round gives"),
        (["loop:", "  message<0>"], "`again` must be where"),
        (axis("reduce %j: int64 from 1 to %n:", "again()"), "must count from 0 by 1"),
        (axis("reduce %j: int64 from 0 to %n:", "leave b()"), "only at the start of a round"),
        (axis("map %j: int64 from 0 to %n with (%s: float32) = (%x):", "again(%s)"), "carries no"),
        (
            axis("map %j: int64 from 0 to %n:", "store (%a + 0)[%j of %n by 4], %x", "again()"),
            "storing its element in a new array",
        ),
        ([COUNT, "  message<0>", "  leave end() if done"], "must begin by leaving"),
        (
            [COUNT, "  leave end() if done", "  %1: float32 = mul %s, %x", "  again(%1)"],
            "a reduction is no add",
        ),
        (
            [
                "for %j: int64 from 0 to %n:",
                "  leave end() if done",
                "  check<0> done",
                "  again()",
            ],
            "out of its scope",
        ),
    ],
)
def test_the_verifier_refuses(lines, message):
    with pytest.raises(InvalidIR, match=message):
        verify(parse_kernel(function_with(*lines)).function)
