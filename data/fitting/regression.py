"""Robust fits in log space, on tables that can hold a fold of their shapes out."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from .catalog import Card
from .formulas import Array, Constants, Shapes

Formula = Callable[[Card, Constants, Shapes], Array]
Measurement = tuple[dict[str, float], float]  # shape, seconds

FOLDS = 5
# Kernels at least this long make up most of a training step. Shorter ones weigh less in a fit.
TRAINING_SIZED_S = 0.2e-3
# Misses beyond this log ratio count linearly, so odd rows cannot steer a fit.
ROBUST_SCALE = 0.05

BOUNDS = {
    "kernel_latency_s": (2e-6, 5e-6),
    # GeForce cards run above the boost clock that their datasheet rate assumes.
    "matmul_efficiency": (0.2, 1.1),
    "matmul_tail_waves": (0.0, 2.0),
    "matmul_ramp_depth": (0.0, 1024.0),
    "fp32_efficiency": (0.2, 1.0),
    # DRAM loses several percent to refresh and bus turnaround: a higher rate is cache hits.
    "memory_efficiency": (0.5, 0.92),
    "attention_efficiency": (0.1, 1.1),
    "attention_tail_waves": (0.0, 4.0),
    "attention_ramp_keys": (0.0, 1024.0),
    "attention_backward_ratio": (2.0, 4.5),
    "efficiency": (0.2, 1.0),
    "latency_s": (0.5e-6, 50e-6),
}


@dataclass(frozen=True)
class Timings:
    """Measured times of one kind of kernel on one card."""

    card: Card
    formula: Formula
    shapes: Shapes
    seconds: Array
    held_out: NDArray[np.bool_]

    def log_ratios(self, constants: Constants) -> Array:
        return np.asarray(np.log(self.formula(self.card, constants, self.shapes) / self.seconds))


def make_timings(
    card: Card, formula: Formula, rows: Sequence[Measurement], fold: int | None
) -> Timings:
    """Collect rows. A hash of the shape picks its fold, so repeats cannot leak into a fit."""
    if not rows:
        raise ValueError(f"the reference data has no {formula.__name__} timings for {card.name}")
    shapes = [shape for shape, _ in rows]
    hashes = [zlib.crc32(repr([int(v) for v in shape.values()]).encode()) for shape in shapes]
    return Timings(
        card,
        formula,
        {key: np.array([shape[key] for shape in shapes], dtype=float) for key in shapes[0]},
        np.array([seconds for _, seconds in rows]),
        np.array([value % FOLDS == fold for value in hashes]),
    )


def fit(tables: Sequence[Timings], known: Constants, *free: str) -> Constants:
    """Return `known` with the `free` constants fitted to the rows that are not held out."""
    low, high = np.array([BOUNDS[name] for name in free]).T
    weights = [np.minimum(1, t.seconds / TRAINING_SIZED_S) * ~t.held_out for t in tables]

    def constants(position: Array) -> Constants:
        return known | dict(zip(free, map(float, low + position * (high - low)), strict=True))

    def residuals(position: Array) -> Array:
        trial = constants(position)
        pairs = zip(tables, weights, strict=True)
        return np.concatenate([np.sqrt(weight) * t.log_ratios(trial) for t, weight in pairs])

    result = least_squares(
        residuals,
        np.full(len(free), 0.5),
        bounds=(0, 1),
        loss="soft_l1",
        f_scale=ROBUST_SCALE,
        ftol=1e-12,
        xtol=1e-12,
        gtol=1e-12,
    )
    if not result.success:
        raise ValueError(f"the fit of {', '.join(free)} did not converge")
    # Rounding turns a constant that rests on a bound of zero into exactly zero.
    return constants(np.round(result.x, 6))
