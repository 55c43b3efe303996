"""print, assert, raise and host_call."""

import numpy as np
import pytest

import offload as ol


def test_print_says_what_python_says(capsys):
    def report(i, x):
        if i % 7 == 3:
            print("at", i, x[i], (i > 9, 0.5), f"{x[i]:8.3f}|{i:#x}", sep=", ")

    @ol.kernel
    def run(x):
        report(ol.global_id(), x)

    x = np.linspace(0, 1, 40, dtype=np.float32)
    run.over(40)(x)
    printed = capsys.readouterr().out.splitlines()
    for i in range(40):
        report(i, x)
    assert sorted(printed) == sorted(capsys.readouterr().out.splitlines())
    assert len(printed) == 6


def test_assert_and_raise_carry_their_values():
    @ol.kernel
    def check(x):
        i = ol.global_id()
        assert x[i] >= 0, f"x[{i}] is {x[i]}"
        if x[i] > 99:
            raise ValueError(f"{x[i]} is too much")

    check.over(40)(x := np.arange(40))
    x[33] = -2
    with pytest.raises(AssertionError, match=r"test_messages\.py:\d+: x\[33\] is -2"):
        check.over(40)(x)
    x[33] = 100
    with pytest.raises(ValueError, match="100 is too much"):
        check.over(40)(x)


def test_every_host_call_runs_by_the_next_wait(size):
    @ol.kernel
    def post(x):
        i = ol.global_id()
        if i % 2:
            ol.host_call("note", i, x[i])

    device, notes = ol.device(), []
    x = np.arange(size(50_000, 50), dtype=np.float32) / 2
    device.platform.on_call("note", lambda *values: notes.append(values))
    with device.queue() as queue:
        post.over(len(x), on=queue)(x)
    assert sorted(notes) == [(i, i / 2) for i in range(1, len(x), 2)]
    assert [type(value) for value in notes[0]] == [int, np.float32]


def test_a_host_call_that_nothing_answers_is_refused():
    @ol.kernel
    def post():
        ol.host_call("nobody")

    with pytest.raises(ol.LaunchError, match=r"on_call\('nobody', function\)"):
        post.over(1)()
