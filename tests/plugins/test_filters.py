import pytest

import offload as ol


def found(filter):
    return [device.info["filter"] for device in ol.devices(filter)]


@pytest.mark.parametrize(
    ("filter", "expected"),
    [
        ("alpha", ["alpha:0", "alpha:1"]),
        (" HOST , Alpha : 1 ", ["host:0", "alpha:1"]),
        (["beta:0", "host,beta"], ["beta:0", "host:0", "beta:1"]),
        ("first:1", ["alpha:1"]),
        ("serial,tbb", ["host:serial", "host:0"]),
        ("host:serial", ["host:serial"]),
        ("alpha,beta,-alpha:0", ["alpha:1", "beta:0", "beta:1"]),
        ("gpu:2", ["beta:0"]),
        ("alpha:7", []),
        ("host,-cpu", []),
    ],
)
def test_terms_select_in_order(filter, expected):
    assert found(filter) == expected


def test_a_kind_lists_no_card_twice():
    assert [name for name in found("gpu") if name.startswith(("alpha", "beta"))] == [
        "alpha:0",
        "alpha:1",
        "beta:0",
    ]


def test_exclusions_alone_subtract_from_everything():
    assert found("-alpha") == [name for name in found(None) if not name.startswith("alpha")]
    assert "host:0" in found("-alpha")


@pytest.mark.parametrize(
    ("filter", "message"),
    [
        ("hots", "did you mean 'host'"),
        ("host:", "malformed"),
        ("host gpu", "malformed"),
        ("serial:0", "one device already"),
        (3, "a filter is text"),
    ],
)
def test_a_bad_filter_raises_at_once(filter, message):
    with pytest.raises(ol.NoDeviceError, match=message):
        ol.devices(filter)


def test_no_match_says_what_there_is():
    with pytest.raises(ol.NoDeviceError, match="has only alpha:0, alpha:1"):
        ol.device("alpha:7")


def test_the_default_device_comes_from_the_settings(with_toys):
    with_toys("assert names([ol.device()]) == ['host:0']")
    with_toys("assert names([ol.device()]) == ['beta:1']", OFFLOAD_DEVICE="beta:1,host")
