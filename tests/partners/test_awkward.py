"""Jagged arguments, each beside the same Python on the same Awkward array."""

import itertools
import json
import math
import types

import awkward as ak
import numpy as np
import pytest

import adl
import offload as ol

COUNT = 21


def generated():
    rng = np.random.default_rng(0)
    counts = rng.integers(0, 5, COUNT)
    pt, eta = rng.uniform(1, 9, (2, counts.sum()))
    hits = ak.unflatten(np.arange(2 * len(pt)), rng.multinomial(2 * len(pt), pt / pt.sum()))
    jets = ak.zip({"pt": pt.astype(np.float32), "eta": eta - 5, "hits": hits}, depth_limit=1)
    fields = {"jets": ak.unflatten(jets, counts), "met": rng.uniform(0, 9, COUNT)}
    return ak.zip(fields | {"name": ["event"] * COUNT}, depth_limit=1)


def greatest_at(row):
    return np.argmax(row)


def compare(work, events):
    @ol.kernel
    def run(events, out):
        out[ol.global_id()] = work(events[ol.global_id()])

    run.over(len(events))(events, out := np.zeros(len(events)))
    np.testing.assert_allclose(out, [work(event) for event in events], rtol=1e-6)


def analysis(event):
    jets, total, best = event.jets, event["met"] + len(event.jets), None
    for jet in jets:
        if best is None or jet.pt > best.pt:
            best = jet
        for hit in jet.hits[1:]:
            total += hit
    for a, b in itertools.combinations(jets[:3], 2):
        total += math.hypot(a.eta, b.pt)
    for k, pt in enumerate(jets.pt[1:]):
        total += k * pt
    if best is not None:
        total += best.eta + jets[-1].pt + len(jets.hits[0])
    return total + np.sum(jets.pt) + np.sum(jets.pt[jets.eta > 0] * 2)


def test_a_list_holds_the_records_that_pass_a_cut():
    def central_pairs(event):
        good, forward = [jet for jet in event.jets if jet.pt > 3], []
        for jet in event.jets:
            if jet.eta > 0:
                forward.append(jet.hits)
        total = sum(a.pt * b.eta for a, b in itertools.combinations(good, 2))
        for rank, jet in enumerate(sorted(event.jets, key=lambda jet: -jet.pt)):
            total += rank * jet.eta + max(event.jets, key=lambda other: other.eta).pt
        return total + (good.pop().pt if good else 0) + sum(len(hits) for hits in forward[1:])

    compare(central_pairs, generated())


def with_jets(events, jets):
    return ak.with_field(events, jets, "jets")


@pytest.mark.parametrize(
    "arranged",
    [
        lambda events: events,
        lambda events: events[3::2],
        lambda events: events[events.met > 3][::-1],
        lambda events: with_jets(events, events.jets[events.jets.pt > 3]),
        lambda events: with_jets(events, events.jets[:, 1:]),
        lambda events: with_jets(
            events, ak.to_regular(events.jets[ak.num(events.jets) == 2])[[0] * 21]
        ),
    ],
    ids=["packed", "sliced", "selected", "selected jets", "sliced jets", "regular"],
)
def test_lists_and_records_in_any_layout(arranged, mode):
    compare(analysis, arranged(generated()))


@pytest.mark.parametrize(
    "masked",
    [
        lambda layout: layout,
        lambda layout: layout.to_IndexedOptionArray64(),
        lambda layout: layout.to_BitMaskedArray(valid_when=True, lsb_order=True),
        lambda layout: layout.to_BitMaskedArray(valid_when=False, lsb_order=False),
    ],
    ids=["bytes", "index", "little bits", "big bits"],
)
def test_missing_values(masked, mode):
    def work(event):
        if event is None:
            return -1.0
        total = 0.0 if event.lead is None else event.lead.eta
        for value in event.some:
            total += 100 if value is None else value
        return total + np.sum(event.some)

    events = generated()
    jets = events.jets
    events["lead"], events["some"] = ak.firsts(jets), ak.mask(jets.eta, jets.pt > 4)
    mask = ak.index.Index8((np.arange(COUNT) % 3 > 0).astype(np.int8))
    compare(work, ak.Array(masked(ak.contents.ByteMaskedArray(mask, events.layout, True))))


@pytest.mark.parametrize(
    "work",
    [
        np.argmax,
        np.argmin,
        np.mean,
        np.max,
        lambda row: np.sort(row)[0],
        lambda row: np.argmax(2 * row),
        lambda row: 3 * greatest_at(row) + greatest_at(np.array(row)),
    ],
)
def test_nan_counts_as_it_does_for_awkward(work):
    compare(work, ak.Array([[1.0, np.nan, 3], [2.0], [np.nan, 1, 0], [4.0, 5, np.nan]]))


def test_faults_have_their_line(mode):
    events = generated()
    with pytest.raises(IndexError, match="out of bounds"):
        compare(lambda event: event.jets[2].pt, events)
    with pytest.raises(TypeError, match="is None"):
        compare(lambda jet: jet.pt, ak.firsts(events.jets))
    for offsets in ([0, 2, 10**9], [0, 10**9, 3], [0, -1, 3]):
        with pytest.raises(IndexError, match="outside its own data"):
            compare(lambda row: np.sum(row), three_numbers_split_at(offsets))


def three_numbers_split_at(offsets):
    numbers = ak.contents.NumpyArray(np.ones(3))
    return ak.Array(ak.contents.ListOffsetArray(ak.index.Index64(offsets), numbers))


def test_empty_lists_may_lie_outside_their_content(mode):
    compare(lambda row: np.sum(row) + len(row), three_numbers_split_at([7, 7, 7]))


@pytest.mark.parametrize(
    ("work", "words"),
    [
        (lambda event: event.jets[0].ptt, "did you mean 'pt'"),
        (lambda event: len(event.name), "cannot read text"),
        (lambda event: len(event.jets[event.jets.pt > 1]), "select from one field"),
        (lambda event: event.jets + 1, "take a field"),
    ],
)
def test_what_is_not_modelled_is_refused(work, words):
    with pytest.raises(ol.CompileError, match=words):
        compare(work, generated())


def test_buffers_are_read_in_place_and_never_written():
    @ol.kernel
    def first(rows, out):
        out[0] = rows[0][0]

    @ol.kernel
    def spoil(rows):
        rows[0][0] = 1

    numbers, out = np.zeros(3), np.zeros(1)
    rows = ak.unflatten(numbers, [2, 1])
    for value in range(60):  # so that the last take the fast path
        numbers[0] = value
        first.over(1)(rows, out)
        assert out[0] == value
    first.over(1)(rows[1:], out)
    assert out[0] == 0
    with pytest.raises(ol.LaunchError, match="read-only"):
        spoil.over(1)(rows)


def test_the_example_agrees_with_its_source_in_plain_python(monkeypatch):
    events = adl.generate(150)
    listed = json.loads(ak.to_json(events), object_hook=lambda d: types.SimpleNamespace(**d))
    for query, ranges in adl.QUERIES.items():
        ours, plain = (
            [adl.Histogram(np.zeros(adl.BINS, int), high) for high in ranges.values()] for _ in "ab"
        )
        query.over(len(events))(events, *ours)
        for i in range(len(events)):
            with monkeypatch.context() as patch:
                patch.setattr(
                    adl, "ol", types.SimpleNamespace(global_id=lambda: i, atomic_add=np.add.at)
                )
                query.__wrapped__(events if "two_jets" in query.__name__ else listed, *plain)
        for first, second in zip(ours, plain, strict=True):
            assert first.counts.any()
            assert first.counts.tolist() == second.counts.tolist()
