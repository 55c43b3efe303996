"""Kernels that each show one cost on a GPU."""

import math

import offload as ol


def math_loop(x, out, rounds):
    value = x[ol.global_id()]
    for _ in range(rounds):
        value = math.exp(-value) * math.sin(value) + math.log(value + 2) / math.sqrt(value + 3)
    out[ol.global_id()] = value


def black_scholes(prices, spot, strike, years, rate, volatility):
    i = ol.global_id()
    spread = volatility * math.sqrt(years[i])
    d1 = (
        math.log(spot[i] / strike[i]) + (rate + 0.5 * volatility * volatility) * years[i]
    ) / spread
    first = 0.5 + 0.5 * math.erf(d1 * 0.70710678)
    second = 0.5 + 0.5 * math.erf((d1 - spread) * 0.70710678)
    prices[i] = spot[i] * first - strike[i] * math.exp(-rate * years[i]) * second


def exponential(x, out):
    out[ol.global_id()] = math.exp(x[ol.global_id()])


def power(x, y, out):
    i = ol.global_id()
    out[i] = x[i] ** y[i]


def flatten(x, out, w):
    i = ol.global_id()
    out[i] = x[i // w, i % w]
