"""Each work-item steps through a sequence, carrying its state."""

import math

import numpy as np

from applications.bodies import add, application, scratch, seeded, uniform

f32 = np.float32


def catchment_data(rng, n=1500, days=120):
    weather = rng.exponential(4, days) * (rng.random(days) < 0.4), rng.normal(3, 7, days)
    parameters = rng.uniform((-1, 2, 100, 1, 0.02), (1, 5, 400, 4, 0.3), (n, 5))
    return (n,), (*weather, rng.exponential(1, days), parameters, np.zeros(n))


@application("calibrating a model of runoff", catchment_data)
def runoff(i, rain, warmth, observed, parameters, misfit):
    snow, soil, store, error = 0.0, 50.0, 0.0, 0.0
    for day in range(len(rain)):
        if warmth[day] < parameters[i, 0]:
            snow, water = snow + rain[day], 0.0
        else:
            melted = min(snow, parameters[i, 1] * (warmth[day] - parameters[i, 0]))
            snow, water = snow - melted, rain[day] + melted
        recharge = water * (soil / parameters[i, 2]) ** parameters[i, 3]
        soil = max(soil + water - recharge - 0.1 * max(warmth[day], 0.0), 1.0)
        flow = parameters[i, 4] * (store + recharge)
        store += recharge - flow
        error += (flow - observed[day]) ** 2
    misfit[i] = error


def option_data(rng, n=512):
    return (n,), (rng.uniform(50, 150, n), rng.uniform(0.1, 0.5, n), 100.0, 127, np.zeros(n))


@application("American options on a tree", option_data)
def binomial_tree(i, spot, volatility, strike, steps, price):
    up, discount = math.exp(volatility[i] * math.sqrt(1 / steps)), math.exp(-0.03 / steps)
    p, value = (1 / discount - 1 / up) / (up - 1 / up), scratch(128)
    for node in range(steps + 1):
        value[node] = max(strike - spot[i] * up ** (2.0 * node - steps), 0.0)
    for step in range(steps - 1, -1, -1):
        here = spot[i] * up ** (-1.0 * step)
        for node in range(step + 1):
            held = discount * (p * value[node + 1] + (1 - p) * value[node])
            value[node] = max(held, strike - here)
            here *= up * up
    price[i] = value[0]


def markov_data(rng, n=256, length=200, states=6):
    logs = np.log(rng.random((states, states))), np.log(rng.random((states, 20)))
    return (n,), (rng.integers(20, size=(n, length), dtype=np.int32), *logs, np.zeros(n))


@application("Viterbi scores", markov_data)
def viterbi(s, symbols, transition, emission, score):
    states, old, new = len(transition), scratch(16), scratch(16)
    for state in range(states):
        old[state] = emission[state, symbols[s, 0]]
    for t in range(1, symbols.shape[1]):
        for state in range(states):
            best = -math.inf
            for before in range(states):
                best = max(best, old[before] + transition[before, state])
            new[state] = best + emission[state, symbols[s, t]]
        for state in range(states):
            old[state] = new[state]
    best = -math.inf
    for state in range(states):
        best = max(best, old[state])
    score[s] = best


LAYERS = 40


def atmosphere_data(rng, n=3000):
    optics = rng.uniform(0.01, 0.5, (n, LAYERS)), rng.uniform(0.1, 0.95, (n, LAYERS))
    return (n,), (*optics, rng.uniform(0.05, 0.8, n), np.zeros((n, LAYERS)))


@application("two-stream radiation in columns", atmosphere_data)
def radiation(column, depth, scattering, surface, downward):
    reflected, passed, albedo = scratch(LAYERS), scratch(LAYERS), scratch(LAYERS)
    below = surface[column]
    for layer in range(LAYERS - 1, -1, -1):
        loss, turned = 2 - 1.25 * scattering[column, layer], 0.75 * scattering[column, layer]
        k = math.sqrt(loss**2 - turned**2)
        e = math.exp(-k * depth[column, layer])
        denominator = k * (1 + e * e) + loss * (1 - e * e)
        reflected[layer], passed[layer] = (
            turned * (1 - e * e) / denominator,
            2 * k * e / denominator,
        )
        albedo[layer] = below
        below = reflected[layer] + passed[layer] ** 2 * below / (1 - reflected[layer] * below)
    flux = 1.0
    for layer in range(LAYERS):
        flux *= passed[layer] / (1 - reflected[layer] * albedo[layer])
        downward[column, layer] = flux


def policy_data(rng, n=20_000):
    mortality = np.minimum(np.outer([1, 0.7], 5e-5 * 1.095 ** np.arange(121)), 1)
    holders = rng.integers(20, 70, n), rng.integers(0, 2, n), rng.integers(5, 41, n)
    contracts = rng.uniform(1e4, 5e5, n), rng.uniform(100, 3000, n)
    return (n,), (*holders, *contracts, mortality, rng.uniform(0.01, 0.04, 41), np.zeros(n))


@application("reserves for life insurance", policy_data)
def reserves(i, age, sex, term, insured, premium, mortality, interest, reserve):
    in_force, discount, value = 1.0, 1.0, 0.0
    for year in range(term[i]):
        dying = mortality[sex[i], age[i] + year]
        value -= in_force * discount * premium[i]
        discount /= 1 + interest[year]
        value += in_force * dying * discount * insured[i]
        in_force *= (1 - dying) * (0.9 if year < 3 else 0.97)
    reserve[i] = value


def series_data(rng, n=300, length=60):
    return (n,), (rng.normal(size=(n, length)).cumsum(1), rng.normal(size=length), np.zeros(n))


@application("dynamic time warping", series_data)
def time_warp(s, series, query, distance):
    row, width = scratch(64), len(query)
    for j in range(width + 1):
        row[j] = math.inf
    row[0] = 0.0
    for i in range(series.shape[1]):
        diagonal = row[0]
        row[0] = math.inf
        for j in range(1, width + 1):
            best = min(diagonal, row[j], row[j - 1])
            diagonal = row[j]
            row[j] = best + abs(series[s, i] - query[j - 1])
    distance[s] = row[width]


def audio_data(rng, channels=64, samples=4000):
    sections = np.tile(f32([0.2, 0.4, 0.2, -0.4, 0.2]), (4, 1))
    signal = rng.normal(size=(channels, samples)).astype(f32)
    return (channels,), (signal, sections, np.zeros_like(signal))


@application("cascaded biquad filters", audio_data)
def biquads(channel, signal, sections, out):
    first, second = scratch(8, f32), scratch(8, f32)
    for s in range(len(sections)):
        first[s] = second[s] = 0
    for t in range(signal.shape[1]):
        x = signal[channel, t]
        for s in range(len(sections)):
            y = sections[s, 0] * x + first[s]
            first[s] = sections[s, 1] * x - sections[s, 3] * y + second[s]
            second[s] = sections[s, 2] * x - sections[s, 4] * y
            x = y
        out[channel, t] = x


def counter_data(rng, n=4000):
    return (n,), (rng.uniform(0.5, 0.95, n), 60, np.zeros(n), np.zeros(50, np.int64))


@application("waiting in a queue", counter_data)
def waiting(i, load, customers, mean_wait, longest_waits):
    state, wait, total, longest = seeded(i), 0.0, 0.0, 0.0
    for _ in range(customers):
        state, service = uniform(state)
        state, arrival = uniform(state)
        wait = max(wait - load[i] * math.log(1 - service) + math.log(1 - arrival), 0.0)
        total, longest = total + wait, max(longest, wait)
    mean_wait[i] = total / customers
    add(longest_waits, min(int(longest), len(longest_waits) - 1), 1)


def packet_data(rng, n=6000):
    table = np.arange(256, dtype=np.uint32)
    for _ in range(8):
        table = np.where(table & 1, table >> 1 ^ np.uint32(0xEDB88320), table >> 1)
    start = np.cumsum([0, *rng.integers(40, 200, n)])
    payload = rng.integers(0, 256, start[-1], np.uint8)
    return (n,), (start, payload, table, np.zeros(n, np.uint32))


@application("checksums of packets", packet_data)
def checksums(packet, start, payload, table, out):
    crc = np.uint32(0xFFFFFFFF)
    for at in range(start[packet], start[packet + 1]):
        crc = np.uint32(table[(crc ^ payload[at]) & 0xFF] ^ (crc >> 8))
    out[packet] = crc ^ np.uint32(0xFFFFFFFF)
