import math


def bump(x):
    return math.exp(-x * x)
