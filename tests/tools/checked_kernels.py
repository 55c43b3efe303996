"""Run by `offload check`. A line's comment says what must be found there, and nothing else may be."""

import numpy as np

import offload as ol

N, GROUP = 1000, 50
device = ol.device("gpu")
queue = device.queue()
apart, twice = np.random.default_rng(0).permutation(N), np.arange(N)
twice[700] = 3
numbers = np.arange(N, dtype=float)


def run(*arguments, group=None, shape=N, on=None):
    return lambda body: ol.kernel(body).over(shape, group=group, on=on)(*arguments)


# Races


@run(twice, numbers, np.zeros(N))
def scatter(keys, x, out):
    i = ol.global_id()
    out[keys[i]] = x[i]  # race: 3 writes out[3], 700 writes out[3]


@run(apart, numbers, np.zeros(N))
def permute(keys, x, out):
    i = ol.global_id()
    out[keys[i]] = x[i]
    out[keys[i]] += 1


@run(twice, np.ones(N), np.zeros(N), np.zeros(N, bool))
def same_values(keys, x, out, seen):
    i = ol.global_id()
    out[keys[i]] = x[i]
    seen[keys[i]] = True


@run(device.array(twice), device.array(numbers), on=queue)
def follow(keys, x):
    i = ol.global_id()
    theirs = x[keys[i]]  # race: 700 reads x[3]
    x[i] = theirs + 1  # race: 3 writes x[3]


@run(twice, counts := np.zeros(N, int), largest := np.zeros(N), np.ones(N), np.zeros(N, np.int32))
def updates(keys, counts, largest, products, tickets):
    i = ol.global_id()
    counts[keys[i] % 7] += 1
    if i > largest[keys[i]]:
        largest[keys[i]] = i
    products[keys[i]] *= 1.5
    ol.atomic_add(tickets, keys[i] % 3, 1)


assert (counts[:7] == np.bincount(twice % 7)).all()
assert largest[3] == 700


@run(twice, np.zeros(N), np.zeros(N))
def reads_a_total(keys, totals, out):
    i = ol.global_id()
    if i == 700:
        out[i] = totals[keys[i]]  # race: 700 reads totals[3]
    else:
        totals[keys[i]] += 1  # race: 3 updates totals[3]


@run(np.eye(20, 30) * np.arange(30) > 17, np.zeros((2, 2)), shape=(20, 30))
def under_a_condition(is_hit, where):
    i, j = ol.global_id(0), ol.global_id(1)
    if is_hit[i, j]:
        where[1, 0] = i  # race: (18, 18) writes where[1, 0], (19, 19) writes where[1, 0]


@run(twice, (both := np.zeros(N + 1))[1:], both[:-1])
def overlapping(keys, ahead, behind):
    i = ol.global_id()
    if keys[i] == 5:
        ahead[keys[i]] = 1  # race: 5 writes ahead[5]
    if keys[i] == 6:
        behind[keys[i]] = 2  # race: 6 writes behind[6]


@run(twice, np.zeros(N), np.zeros(N))
def chosen(keys, even, odd):
    i = ol.global_id()
    out = odd if keys[i] % 2 else even
    out[keys[i]] = i  # race: 3 writes odd[3], 700 writes odd[3]


@run(apart % GROUP, np.zeros(N), group=GROUP)
def with_a_barrier(keys, out):
    tile, i = ol.shared(GROUP, np.float64), ol.global_id()
    for _ in range(3):
        tile[ol.local_id()] = out[i] + i
        ol.barrier()
        out[i] = tile[keys[i]]
        ol.barrier()


@run(np.where(twice == 61, 9, np.arange(N) % GROUP), np.zeros(N), group=GROUP)
def without_one(keys, out):
    tile, i = ol.shared(GROUP, np.float64), ol.global_id()
    tile[ol.local_id()] = 0
    ol.barrier()
    tile[ol.local_id()] = i  # race: 59 writes element 9 of a shared array
    out[i] = tile[keys[i]]  # race: 61 reads element 9 of a shared array


@run(twice, np.zeros(N), np.zeros(N), group=GROUP)
def between_groups(keys, x, out):
    i = ol.global_id()
    x[i] = i  # race: 3 writes x[3]
    ol.barrier()
    out[i] = x[keys[i]]  # race: 700 reads x[3]


@run(np.zeros(N // GROUP), np.zeros(1, np.int32), total := np.zeros(1), group=GROUP)
def last_group_sums(parts, done, total):
    part = ol.group_sum(1.0)
    if ol.local_id() == 0:
        parts[ol.group_id()] = part
        ol.fence()
        if ol.atomic_add(done, 0, 1) == len(parts) - 1:
            ol.fence()
            total[0] = parts.sum()


assert total[0] == N


@run(np.zeros(4), np.zeros(1, np.int32), np.zeros(1), shape=4)
def with_no_fence(parts, done, total):
    parts[ol.global_id()] = 1  # race: 0 writes parts[0]
    if ol.atomic_add(done, 0, 1) == len(parts) - 1:
        total[0] = parts[0]  # race: 3 reads parts[0]


@ol.kernel
def late(keys, out):
    out[keys[ol.global_id()]] = ol.global_id()  # race: 3 writes out[3], 700 writes out[3]


for _ in range(60):
    late.over(N)(apart, numbers.copy())
with queue.capture() as graph:
    late.over(N, on=queue)(device.array(twice), device.empty(N))
graph.launch()


@ol.jit
def promised(keys, out):
    for i in ol.prange(len(keys)):
        out[keys[i]] = i  # race: 3 writes out[3], 700 writes out[3]
    for i in range(len(keys)):
        out[keys[i]] = -i


promised(twice, np.zeros(N))

# Unset memory

partly = device.empty((N, 3), np.float32)  # made
partly[:-1].fill(1)
partly[-1, :2].fill(1)


@run(partly, np.empty(N))
def last_element(x, out):
    i = ol.global_id()
    out[i] = x[i, 0] + x[i, 1]
    out[i] += x[i, -1]  # unset: 999 reads x[999, 2]


never_zeroed = np.empty(1, np.int32)  # made


@run(twice, never_zeroed, shape=1)
def accumulate(keys, bins):
    bins[keys[ol.global_id()]] += 1  # unset: 0 reads bins[0]


pixels = np.empty(N, np.uint8)  # made
pixels[:-1] = np.random.default_rng(0).choice([0x5B, 0x1B, 0x9B, 7], N - 1)


@run(pixels, np.empty(N, np.uint8))
def short_numbers(x, out):
    out[ol.global_id()] = x[ol.global_id()]  # unset: 999 reads x[999]


@run(numbers, np.empty(N), 0.0)
def read_only_if_needed(x, y, beta):
    i = ol.global_id()
    y[i] = x[i] if beta == 0 else x[i] + beta * y[i]


@run(np.empty(N), group=GROUP)
def short_tile(out):
    tile = ol.shared(GROUP, np.float32)  # made
    if ol.global_id() != 120:
        tile[ol.local_id()] = 1
    ol.barrier()
    out[ol.global_id()] = tile[-1 - ol.local_id()]  # unset: 129 reads element 20 of a shared array


@run(twice, np.empty(N))
def own_arrays(keys, out):
    i = ol.global_id()
    few = ol.private(3, np.float64)  # made
    many = np.empty(300 + keys[i] % 2, np.int32)
    few[0], few[1], many[:] = 1, 2, 0
    many[0] = few[0] + few[1]
    if i == 5:
        out[i] = few[2]  # unset: 5 reads element 2 of its own array
    more = np.empty(5 + keys[i], np.int64)  # made
    more[: 5 + keys[i] - (i == 9)] = 0
    out[i] = many[0] + more[-1]  # unset: 9 reads element 13 of its own array


nothing = device.empty(1)  # made
nothing + 1  # unset
