"""Draws our speed over each peer's, a row for each workload."""

import matplotlib.pyplot as plt

_MARKERS = "osD^vPX"
_TICKS = (0.5, 1, 2, 5, 10, 20, 50, 100)


def draw(ratios, path):
    """`ratios`: by workload and then by peer; None where the peer has no version."""
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "offload"})
    figure, axes = plt.subplots(figsize=(9, 4.5), layout="constrained")
    for number, peer in enumerate(next(iter(ratios.values()))):
        points = [(row[peer], place) for place, row in enumerate(ratios.values()) if row[peer]]
        speeds, places = zip(*points, strict=True)
        offset = (number - 3) * 0.1
        axes.scatter(speeds, [p + offset for p in places], marker=_MARKERS[number], label=peer)
    axes.axvspan(_TICKS[0], 1, color="tab:red", alpha=0.08)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlim=(_TICKS[0], None), ylim=(len(ratios) - 0.5, -0.5))
    axes.set_xticks(_TICKS, map(str, _TICKS))
    axes.set_yticks(range(len(ratios)), list(ratios))
    axes.set_xlabel("offload's speed over the peer's, on one thread; left of 1, offload loses")
    axes.grid(alpha=0.25)
    figure.legend(loc="outside upper right", ncols=len(_MARKERS), frameon=False)
    figure.savefig(path, metadata={"Date": None})
