"""The suite's options. pytest loads this in every run, so it imports nothing."""


def pytest_addoption(parser):
    group = parser.getgroup("offload", "offload's conformance suite")
    group.addoption(
        "--offload-device",
        metavar="FILTER",
        help="test each device that matches; by default, the default device",
    )
    group.addoption(
        "--offload-small", action="store_true", help="use small inputs, for a simulated device"
    )
    group.addoption(
        "--offload-every", type=int, default=1, metavar="N", help="run only each Nth test"
    )
