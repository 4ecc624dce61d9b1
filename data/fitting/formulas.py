"""The timing formulas, in seconds. They must stay the same as pipeplan's own."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from .catalog import Card

Array = NDArray[np.float64]
Constants = dict[str, float]
Shapes = Mapping[str, Array]

TILE = 128


def _matmul(card: Card, c: Constants, s: Shapes, rate: float, element_bytes: int) -> Array:
    batch, m, n, k = s["batch"], s["m"], s["n"], s["k"]
    tiles = batch * np.ceil(m / TILE) * np.ceil(n / TILE)
    tiles = tiles + c["matmul_tail_waves"] * card.multiprocessors
    compute = 2 * tiles * TILE * TILE * (k + c["matmul_ramp_depth"]) / rate
    moved = element_bytes * batch * (m * k + k * n + m * n)
    memory = moved / (card.memory_rate * c["memory_efficiency"])
    return np.asarray(c["kernel_latency_s"] + np.hypot(compute, memory))


def matmul(card: Card, c: Constants, s: Shapes) -> Array:
    return _matmul(card, c, s, card.tensor_rate * c["matmul_efficiency"], 2)


def matmul_fp32(card: Card, c: Constants, s: Shapes) -> Array:
    return _matmul(card, c, s, card.fp32_rate * c["fp32_efficiency"], 4)


def _attention_work(card: Card, c: Constants, s: Shapes) -> Array:
    tiles = s["batch"] * s["heads"] * np.ceil(s["queries"] / TILE)
    tiles = tiles + c["attention_tail_waves"] * card.multiprocessors
    flops = 4 * tiles * TILE * (s["keys"] + c["attention_ramp_keys"]) * s["head_dim"]
    return np.asarray(flops / (card.tensor_rate * c["attention_efficiency"]))


def attention_forward(card: Card, c: Constants, s: Shapes) -> Array:
    return c["kernel_latency_s"] + _attention_work(card, c, s)


def attention_backward(card: Card, c: Constants, s: Shapes) -> Array:
    return c["kernel_latency_s"] + c["attention_backward_ratio"] * _attention_work(card, c, s)


def elementwise(card: Card, c: Constants, s: Shapes) -> Array:
    return c["kernel_latency_s"] + s["bytes"] / (card.memory_rate * c["memory_efficiency"])


def all_reduce(card: Card, c: Constants, s: Shapes) -> Array:
    """A ring over NVLink where the card has it, else over PCIe."""
    rate = (card.nvlink_rate or card.pcie_rate) * c["efficiency"]
    return 2 * (s["ranks"] - 1) * (c["latency_s"] + s["bytes"] / s["ranks"] / rate)
