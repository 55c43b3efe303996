"""Cluster points with CLUE, written as offload kernels.

    python examples/clue.py                      a generated event, checked against NumPy
    python examples/clue.py POINTS.csv --dc 1.3 --rhoc 10 --dm 1.3 -o OUT.csv
    offload run examples/clue.py --maxEvents 1000 --serial --validation

The rule, in float32, with square neighbourhoods:

1. A point's density is its weight plus half that of every other point within dc.
2. Its nearest higher is the nearest point of higher density within dm. At equal density the
   higher index counts as higher; at equal distance the lowest index wins.
3. A seed has a density of at least rhoc, and no nearest higher within dc.
4. Every other point follows its chain of nearest highers. A chain that ends on a seed joins that
   seed's cluster, and any other is outliers.

Points are sorted into tiles, row by row, so a neighbourhood is a few runs of the sorted points.
"""

import argparse
import functools
import math
import os
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import offload as ol
from clue_files import BadInput, plot, read_points, write_clusters

OUTLIER = -1
MOST_TILES_PER_POINT = 4

Rule = tuple[float, float, float]
RULE = (1.3, 10.0, 1.3)
"""dc, rhoc and dm, for streams."""


class Points(NamedTuple):
    x: Any
    y: Any
    weight: Any


class Tiling(NamedTuple):
    left: np.float32
    bottom: np.float32
    per_unit: np.float32
    columns: np.int32
    rows: np.int32

    def column(self, x: Any) -> Any:
        return self._tile(x - self.left, self.columns)

    def row(self, y: Any) -> Any:
        return self._tile(y - self.bottom, self.rows)

    def _tile(self, distance: Any, count: Any) -> Any:
        """Far outside the grid, its number would not fit an int32."""
        return min(ol.i32(min(max(0.0, distance * self.per_unit), 2.0**30)), count - 1)


def window(tiling: Tiling, x: Any, y: Any, reach: Any) -> tuple[Any, Any, Any, Any]:
    """The first and last rows and columns of the tiles within reach, allowing for rounding."""
    reach = reach * 1.000001
    rows = tiling.row(y - reach), tiling.row(y + reach)
    return *rows, tiling.column(x - reach), tiling.column(x + reach)


@ol.kernel(math="strict")
def find_tiles(points: Points, tiling: Tiling, tiles: Any, order: Any) -> None:
    i = ol.global_id()
    tiles[i] = tiling.row(points.y[i]) * tiling.columns + tiling.column(points.x[i])
    order[i] = i


@ol.kernel
def arrange(points: Points, tiles: Any, order: Any, by_tile: Points, starts: Any) -> None:
    """Put the points in tile order, and note where each tile starts."""
    i = ol.global_id()
    source = order[i]
    by_tile.x[i] = points.x[source]
    by_tile.y[i] = points.y[source]
    by_tile.weight[i] = points.weight[source]
    for tile in range(tiles[i - 1] + 1 if i > 0 else 0, tiles[i] + 1):
        starts[tile] = i
    if i == len(tiles) - 1:
        for tile in range(tiles[i] + 1, len(starts)):
            starts[tile] = len(tiles)


@ol.kernel(math="strict")
def find_density(points: Points, tiling: Tiling, starts: Any, dc: ol.f32, density: Any) -> None:
    i = ol.global_id()
    x, y, others = points.x[i], points.y[i], 0.0
    first_row, last_row, first, last = window(tiling, x, y, dc)
    for row in range(first_row, last_row + 1):
        tile = ol.i32(row) * tiling.columns
        for j in range(starts[tile + first], starts[tile + last + 1]):
            is_near = max(abs(points.x[j] - x), abs(points.y[j] - y)) <= dc
            weight = points.weight[j]
            others += weight if is_near and j != i else 0.0
    density[i] = points.weight[i] + 0.5 * others


@ol.kernel(math="strict")
def find_higher(
    points: Points,
    tiling: Tiling,
    starts: Any,
    order: Any,
    density: Any,
    limits: tuple[ol.f32, ol.f32, ol.f32],
    higher: Any,
    is_seed: Any,
) -> None:
    i, (dc, rhoc, dm) = ol.global_id(), limits
    x, y, own_density, own_index = points.x[i], points.y[i], density[i], order[i]
    nearest, nearest_index, least = -1, np.iinfo(np.int32).max, math.inf
    first_row, last_row, first, last = window(tiling, x, y, dm)
    for row in range(first_row, last_row + 1):
        tile = ol.i32(row) * tiling.columns
        for j in range(starts[tile + first], starts[tile + last + 1]):
            dx, dy = points.x[j] - x, points.y[j] - y
            distance = dx * dx + dy * dy
            if distance <= least and max(abs(dx), abs(dy)) <= dm:
                other_density, index = density[j], order[j]
                is_higher = (other_density, index) > (own_density, own_index)
                if is_higher and (distance, index) < (least, nearest_index):
                    nearest, nearest_index, least = j, index, distance
    is_alone = nearest < 0 or max(abs(points.x[nearest] - x), abs(points.y[nearest] - y)) > dc
    is_seed[own_index] = is_alone and own_density >= rhoc
    higher[i] = -1 if is_alone and own_density >= rhoc else nearest


@ol.kernel
def follow_chains(higher: Any, order: Any, is_seed: Any, seeds_so_far: Any, cluster: Any) -> None:
    i = ol.global_id()
    top = ol.i32(i)
    while higher[top] >= 0:
        top = higher[top]
    cluster[order[i]] = seeds_so_far[order[top]] - 1 if is_seed[order[top]] else OUTLIER


def choose_tiling(points: Points, reach: float) -> Tiling:
    """Tiles as wide as the reach, unless that would make too many."""
    left, right, bottom, top = (float(f(a)) for a in points[:2] for f in (np.min, np.max))
    width, height, most = right - left, top - bottom, MOST_TILES_PER_POINT * len(points.x)
    size = max(reach, math.sqrt(width * height / most), width / most, height / most, 1e-30)
    counts = (np.int32(length / size + 1) for length in (width, height))
    return Tiling(np.float32(left), np.float32(bottom), np.float32(1 / size), *counts)


def launch_clue(points: Points, tiling: Tiling, rule: Rule, on: ol.Device | ol.Queue) -> ol.Array:
    """For points that are on the device."""
    count, device = len(points.x), points.x.device
    tiles, order, higher = (device.empty(count, np.int32) for _ in range(3))
    cluster: ol.Array = device.empty(count, np.int32)
    density, *columns = (device.empty(count, np.float32) for _ in range(4))
    by_tile, is_seed = Points(*columns), device.empty(count, np.bool_)
    starts = device.empty(int(tiling.rows) * int(tiling.columns) + 1, np.int32)
    limits: Any = tuple(map(np.float32, rule))

    find_tiles.over(count, on=on)(points, tiling, tiles, order)
    tiles, order = ol.sort(tiles, order, on=on)
    arrange.over(count, on=on)(points, tiles, order, by_tile, starts)
    find_density.over(count, on=on)(by_tile, tiling, starts, limits[0], density)
    find_higher.over(count, on=on)(by_tile, tiling, starts, order, density, limits, higher, is_seed)
    follow_chains.over(count, on=on)(higher, order, is_seed, ol.cumsum(is_seed, on=on), cluster)
    return cluster


def clue(points: Points, dc: float, rhoc: float, dm: float, device: ol.Device) -> np.ndarray:
    """Each point's cluster, numbered in the order of the seeds, or OUTLIER."""
    if len(points.x) == 0:
        return np.empty(0, np.int32)
    points = Points(*(np.asarray(values, np.float32) for values in points))
    tiling = choose_tiling(points, min(dc, dm))
    return launch_clue(Points(*map(device.array, points)), tiling, (dc, rhoc, dm), device).numpy()


class Event(NamedTuple):
    name: str
    points: Points


class Clusterer:
    """A stream for `offload run`. Once it is warm, its memory all comes from the allocator."""

    def __init__(self, queue: ol.Queue) -> None:
        self.queue, self.device = queue, queue.device
        self.events = self.clusters = 0

    async def process(self, event: Event) -> np.ndarray:
        self.events += 1
        if len(event.points.x) == 0:
            return np.empty(0, np.int32)
        if self.device.platform.name == "host":  # it has nothing to wait for
            cluster = clue(event.points, *RULE, self.device)
        else:
            cluster = await self.on_the_queue(event.points)
        self.clusters += int(cluster.max()) + 1
        return cluster

    async def on_the_queue(self, points: Points) -> np.ndarray:
        device, queue, count = self.device, self.queue, len(points.x)
        memory = "pinned" if "pinned" in device.memory_kinds else "device"
        staged, there = (
            device.array(points, np.float32, memory=memory),
            device.empty((3, count), np.float32),
        )
        staged.copy_to(there, on=queue)
        tiling = choose_tiling(points, min(RULE[0], RULE[2]))
        result = device.empty(count, np.int32, memory=memory)
        launch_clue(Points(there[0], there[1], there[2]), tiling, RULE, queue).copy_to(
            result, on=queue
        )
        await queue
        return result.numpy()

    def end(self) -> dict[str, int]:
        return {"events": self.events, "clusters": self.clusters}


@functools.cache
def events(data: str | None) -> list[Event]:
    """From a CSV file or a folder of them. Else generated, with that many points each."""
    if data is None or (data.isdecimal() and not os.path.exists(data)):
        return [Event(f"generated {n}", generate_event(int(data or 1000), n)) for n in range(8)]
    paths = sorted(map(str, Path(data).glob("*.[cC][sS][vV]"))) if os.path.isdir(data) else [data]
    return [Event(p, Points(*(c.astype(np.float32) for c in read_points(p)))) for p in paths]


_expected: dict[str, np.ndarray] = {}


def validate(event: Event, cluster: np.ndarray) -> bool:
    if event.name not in _expected:
        _expected[event.name] = clue_in_numpy(event.points, *RULE)
    return np.array_equal(cluster, _expected[event.name])


def clue_in_numpy(points: Points, dc: float, rhoc: float, dm: float) -> np.ndarray:
    """The rule as it is written, over all pairs, to check the kernels against."""
    x, y, weight = (np.asarray(values, np.float32) for values in points)
    index = np.arange(len(x))

    def within(i: Any, reach: float) -> Any:
        return (abs(x - x[i]) <= np.float32(reach)) & (abs(y - y[i]) <= np.float32(reach))

    density = np.array([weight[i] + weight[within(i, dc) & (index != i)].sum() / 2 for i in index])
    cluster, seeds = np.full(len(x), OUTLIER), []
    for i in np.lexsort((index, density))[::-1]:  # so each comes after its nearest higher
        is_higher = (density > density[i]) | ((density == density[i]) & (index > i))
        (near,) = np.nonzero(is_higher & within(i, dm))
        nearest = (
            near[np.argmin((x[near] - x[i]) ** 2 + (y[near] - y[i]) ** 2)] if len(near) else None
        )
        if density[i] >= np.float32(rhoc) and (nearest is None or not within(i, dc)[nearest]):
            cluster[i] = i
            seeds.append(i)
        elif nearest is not None:
            cluster[i] = cluster[nearest]
    return np.where(cluster == OUTLIER, OUTLIER, np.searchsorted(sorted(seeds), cluster))


def generate_event(count: int, seed: int = 0) -> Points:
    """Showers of about 60 hits on a layer of a calorimeter, and a tenth of noise."""
    random = np.random.default_rng(seed)
    side, noise = 1.5 * math.sqrt(count), count // 10
    showers = random.uniform(0, side, (count // 66 + 1, 2))
    spread = random.normal(0, 1.2, (count - noise, 2))
    hits = showers[random.integers(len(showers), size=count - noise)] + spread
    places = np.concatenate([hits, random.uniform(0, side, (noise, 2))])
    energy = np.concatenate([2 * np.exp(-(spread**2).sum(axis=1) / 4), np.zeros(noise)])
    # In steps, as a digitiser gives them. Sums of these are exact, whatever their order.
    weight = np.ceil(16 * (energy + random.exponential(0.3, count))) / 16
    shuffled = random.permutation(count)
    return Points(*(values[shuffled].astype(np.float32) for values in (*places.T, weight)))


def parse_arguments() -> argparse.Namespace:
    def number(text: str) -> float:
        if not abs(value := float(text)) <= float(np.finfo(np.float32).max):
            raise ValueError
        return value

    def distance(text: str) -> float:
        if number(text) <= 0:
            raise argparse.ArgumentTypeError(f"a distance must be above 0, not {text}")
        return float(text)

    parser = argparse.ArgumentParser(description="Cluster points with CLUE.")
    parser.add_argument(
        "points", nargs="?", help="CSV with x, y and weight; else a generated event"
    )
    parser.add_argument("--dc", type=distance, default=1.3, help="reach of the density (1.3)")
    parser.add_argument("--rhoc", type=number, default=10, help="least density of a seed (10)")
    parser.add_argument("--dm", type=distance, help="reach of the nearest higher (as --dc)")
    parser.add_argument("-o", "--output", metavar="OUT.csv", help="write each point's cluster")
    parser.add_argument("--on", metavar="FILTER", help="where to run, such as host or serial")
    parser.add_argument("--plot", metavar="OUT.png", help="draw the clusters; needs matplotlib")
    return parser.parse_args()


def run(options: argparse.Namespace) -> int:
    points = Points(*read_points(options.points)) if options.points else generate_event(10_000)
    rule, device = (options.dc, options.rhoc, options.dm or options.dc), ol.device(options.on)
    clue(points, *rule, device)  # compiles the kernels, so that the timing is of the work
    start = time.perf_counter()
    cluster = clue(points, *rule, device)
    elapsed = time.perf_counter() - start
    print(
        f"{len(cluster)} points, {cluster.max(initial=-1) + 1} clusters, "
        f"{np.count_nonzero(cluster == OUTLIER)} outliers: {elapsed * 1e3:.1f} ms on {device.name}"
    )
    if options.output:
        write_clusters(options.output, points, cluster)
    if options.plot:
        plot(options.plot, points, cluster)
    if options.points:
        return 0
    start = time.perf_counter()
    agrees = np.array_equal(cluster, clue_in_numpy(points, *rule))
    verdict = "matches" if agrees else "DIFFERS from"
    elapsed = time.perf_counter() - start
    print(f"{verdict} plain NumPy over all pairs, which took {elapsed * 1e3:.0f} ms")
    return 0 if agrees else 1


def main() -> int:
    try:
        return run(parse_arguments())
    except (BadInput, OSError, ol.OffloadError) as error:
        print(f"clue.py: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
