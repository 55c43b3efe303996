"""datetime64 and timedelta64, each use beside NumPy itself."""

import numpy as np
import pytest

import offload as ol

NOON = np.datetime64("2024-02-29T12:00")
MOMENTS = np.array(["2024-02-29T23:59:58", "1969-07-20T20:17:41", "NaT", "2038-01-19"], "M8[s]")
SPANS = np.array([90_500, -7, 13, "NaT"], "m8[ms]")


def compare(work, *outputs):
    @ol.kernel
    def run(moments, spans, window, *outputs):
        work(ol.global_id(), moments, spans, window, *outputs)

    expected, window = [out.copy() for out in outputs], np.timedelta64(2, "m")
    run.over(4)(MOMENTS, ol.device().array(SPANS), window, *outputs)
    with np.errstate(all="ignore"):
        for i in range(4):
            work(i, MOMENTS, SPANS, window, *expected)
    for actual, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)


def test_arithmetic_across_units():
    def work(i, moments, spans, window, dates, times, numbers):
        t, d = moments[i], spans[i]
        dates[i] = t + d, NOON - window * i, t.astype("M8[D]"), np.datetime64("2000-01-02") + i
        times[i, :4] = t - NOON, -d * 1.5, abs(d) / 2, d // 2
        times[i, 4:] = d % window, window / 7.0, np.timedelta64(i, "h"), d / i
        numbers[i, :3] = d / window, (t - NOON) / np.timedelta64(1, "D"), d // window
        numbers[i, 3:] = t.astype(np.int64), t < NOON, d != d, np.isnat(t)

    compare(work, np.zeros((4, 4), "M8[ms]"), np.zeros((4, 8), "m8[us]"), np.zeros((4, 7)))


def test_arrays_of_times():
    def work(i, moments, spans, window, dates, times, counts):
        latest = moments[0]
        for t in moments[: i + 1]:
            latest = max(latest, t)
        dates[i] = latest, moments[: i + 1].min(), np.sort(moments)[i]
        times[i] = spans[: i + 1].sum(), (moments[1:] - moments[:-1])[0]
        counts[i] = np.count_nonzero(moments > moments[i] - window), np.argmax(spans[i:])

    compare(work, np.zeros((4, 3), "M8[s]"), np.zeros((4, 2), "m8[ms]"), np.zeros((4, 2), int))


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda t: t + t, "add does not take datetime64"),
        (lambda t: t.astype("M8[M]"), "months differ in length"),
        (lambda t: np.sqrt(t), "np.timedelta64"),
    ],
)
def test_what_numpy_refuses_or_needs_a_calendar_for(use, words):
    with pytest.raises(ol.CompileError, match=words):
        ol.kernel(lambda moments: print(use(moments[0]))).over(1)(MOMENTS)
