"""Reads the published timing tables into the shapes that the formulas take."""

import csv
import re
from collections.abc import Callable
from pathlib import Path

from . import formulas
from .catalog import Card, normalize
from .regression import Formula, Measurement, Timings, make_timings

Row = dict[str, str]

# Twice the largest L2 cache among the cards of the layer table.
BEYOND_CACHE_BYTES = 100e6
# Below this NCCL uses low-latency protocols, and training sends little that is so small.
SMALLEST_COLLECTIVE_BYTES = 2**20
# The training attention table never goes below 0.09 ms, which looks like time spent on the host.
SHORTEST_TRAINING_ATTENTION_S = 0.15e-3

# Spellings without a memory size that stand for the larger card in one table. The layer table's
# A100 moves more bytes a second than the 40 GB card can; in the others the size has no effect.
LARGER_CARD = {
    "a100-80g": {"a100", "a100sxm"},
    "a100-80g-pcie": {"a100pcie"},
}


class Reference:
    """The reference folder. Each method gives one card's rows of one table, `fold` held out."""

    def __init__(self, root: Path, fold: int | None = None) -> None:
        self._root = root
        self._fold = fold
        self._tables: dict[str, list[tuple[str, Row]]] = {}

    def _rows(self, table: str, card: Card) -> list[Row]:
        if table not in self._tables:
            with (self._root / "published/kernels" / f"{table}.csv").open(newline="") as file:
                self._tables[table] = [(normalize(r["gpu"]), r) for r in csv.DictReader(file)]
        spellings = card.spellings | LARGER_CARD.get(card.name, set())
        return [row for gpu, row in self._tables[table] if gpu in spellings]

    def _timings(self, card: Card, formula: Formula, rows: list[Measurement]) -> Timings:
        return make_timings(card, formula, rows, self._fold)

    def _products(self, table: str, card: Card) -> list[Measurement]:
        """Leaves out the fp32 table's batched products: a third are narrower than a tile."""
        return [
            ({key: float(row.get(key, 1)) for key in ("batch", "m", "n", "k")}, _seconds(row))
            for row in self._rows(table, card)
            if row.get("op") != "bmm"
        ]

    def inference_matmul(self, card: Card) -> Timings:
        return self._timings(card, formulas.matmul, self._products("gemm_aiconfigurator", card))

    def training_matmul(self, card: Card) -> Timings:
        return self._timings(card, formulas.matmul, self._products("gemm_training_simumax", card))

    def fp32_matmul(self, card: Card) -> Timings:
        return self._timings(card, formulas.matmul_fp32, self._products("gemm_fp32_neusight", card))

    def layer_matmul(self, card: Card) -> Timings:
        """The two MLP projections of each layer."""
        rows = []
        for row in self._rows("layer_ops_vidur", card):
            hidden, ffn = float(row["hidden"]), float(row["ffn"]) / float(row["tp"])
            up = ffn * (1 + int(row["gated_mlp"]))
            for column, n, k in (("mlp_up_ms", up, hidden), ("mlp_down_ms", hidden, ffn)):
                shape = {"batch": 1, "m": float(row["tokens"]), "n": n, "k": k}
                rows.append((shape, _seconds(row, column)))
        return self._timings(card, formulas.matmul, rows)

    def _elementwise(self, card: Card, column: str, width: Callable[[Row], float]) -> Timings:
        """Kernels that read two fp16 tensors and write one, too large for the cache.

        Layers without a gated MLP are left out: their addition takes as long as two would.
        """
        rows = [
            ({"bytes": size}, _seconds(row, column))
            for row in self._rows("layer_ops_vidur", card)
            if row["gated_mlp"] == "1"
            and (size := 3 * 2 * float(row["tokens"]) * width(row)) >= BEYOND_CACHE_BYTES
        ]
        return self._timings(card, formulas.elementwise, rows)

    def residual_add(self, card: Card) -> Timings:
        return self._elementwise(card, "residual_add_ms", lambda row: float(row["hidden"]))

    def gated_activation(self, card: Card) -> Timings:
        return self._elementwise(card, "mlp_act_ms", lambda r: float(r["ffn"]) / float(r["tp"]))

    def inference_attention(self, card: Card, head_dim: int = 128) -> Timings:
        rows = [
            (_causal_shape(row, head_dim), _seconds(row))
            for row in self._rows("attention_fwd_aiconfigurator", card)
            if int(row["head_dim"]) == head_dim
        ]
        return self._timings(card, formulas.attention_forward, rows)

    def _training_attention(self, card: Card, direction: str) -> list[Measurement]:
        """Rows whose keys and values have one width, which is all that the formula describes."""
        return [
            (_causal_shape(row, float(row["v_head_dim"])), _seconds(row))
            for row in self._rows("attention_training_simumax", card)
            if row["direction"] == direction
            and row["qk_head_dim"] == row["v_head_dim"]
            and _seconds(row) >= SHORTEST_TRAINING_ATTENTION_S
        ]

    def training_attention_forward(self, card: Card) -> Timings:
        return self._timings(
            card, formulas.attention_forward, self._training_attention(card, "fwd")
        )

    def training_attention_backward(self, card: Card) -> Timings:
        rows = self._training_attention(card, "bwd")
        return self._timings(card, formulas.attention_backward, rows)

    def all_reduce(self, card: Card) -> Timings:
        """Within a node. Over PCIe only pairs count: larger rings measure the host's layout."""
        rows = [
            ({"ranks": float(row["ranks"]), "bytes": float(row["bytes"])}, _seconds(row))
            for row in self._rows("nccl_aiconfigurator", card)
            if row["op"] == "all_reduce"
            and int(row["bytes"]) >= SMALLEST_COLLECTIVE_BYTES
            and (card.nvlink_rate or row["ranks"] == "2")
        ]
        return self._timings(card, formulas.all_reduce, rows)

    def best_matmul_rate(self, card: Card) -> float:
        """The highest 16-bit FLOP/s that a search over shapes found."""
        rates = [float(r["tflops"]) for r in self._rows("gemm_peak", card) if r["dtype"] != "fp8"]
        if not rates:
            raise ValueError(f"gemm_peak.csv has no row for {card.name}")
        return max(rates) * 1e12

    def nccl_test(self, capture: str) -> dict[int, float]:
        """Out-of-place seconds by buffer size, from saved nccl-tests output."""
        text = (self._root / "inputs/hardware" / capture).read_text(encoding="utf-8")
        lines = re.findall(r"(\d+) +\d+ +float +sum +-1 +([\d.]+)", text)
        if not lines:
            raise ValueError(f"{capture} has no all-reduce timings")
        return {int(size): float(microseconds) * 1e-6 for size, microseconds in lines}


def _seconds(row: Row, column: str = "time_ms") -> float:
    return float(row[column]) * 1e-3


def _causal_shape(row: Row, head_dim: float) -> dict[str, float]:
    return {
        "batch": float(row["batch"]),
        "heads": float(row["heads"]),
        "queries": float(row["seq"]),
        "keys": float(row["seq"]) / 2,
        "head_dim": head_dim,
    }
