"""Cross-validation: the whole fit is repeated without each fold and scored on that fold."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from .borrowed import complete
from .catalog import Card
from .formulas import Array, Constants
from .links import LINK_CARDS, fit_links
from .measured import INFERENCE_CARDS, fit_measured
from .reference import Reference
from .regression import FOLDS, TRAINING_SIZED_S, Timings

_TRAINING = ("a100-80g-pcie", "b200")
_LAYER = ("a100-80g", "h100", "a40")
_FP32 = ("t4", "v100-32g-pcie", "l4", "a100-40g-pcie", "a100-80g-pcie", "h100")

TABLES: dict[str, tuple[Callable[[Reference, Card], Timings], tuple[str, ...]]] = {
    "inference_matmul": (Reference.inference_matmul, tuple(INFERENCE_CARDS)),
    "training_matmul": (Reference.training_matmul, _TRAINING),
    "layer_matmul": (Reference.layer_matmul, _LAYER),
    "fp32_matmul": (Reference.fp32_matmul, _FP32),
    "inference_attention": (Reference.inference_attention, tuple(INFERENCE_CARDS)),
    "inference_attention_head_64": (
        partial(Reference.inference_attention, head_dim=64),
        ("h100", "h200"),
    ),
    "training_attention_forward": (Reference.training_attention_forward, _TRAINING),
    "training_attention_backward": (Reference.training_attention_backward, _TRAINING),
    "residual_add": (Reference.residual_add, _LAYER),
    "gated_activation": (Reference.gated_activation, _LAYER),
}


def _fitted_tables(
    reference: Reference, cards: dict[str, Card]
) -> Iterator[tuple[str, Timings, Constants]]:
    entries = complete(reference, cards, fit_measured(reference, cards))
    for table, (read, names) in TABLES.items():
        for name in names:
            yield table, read(reference, cards[name]), entries[name].constants
    links = fit_links(reference, cards)
    for link, names in LINK_CARDS.items():
        for name in names:
            yield f"all_reduce_{link}", reference.all_reduce(cards[name]), links[link]


def _summarize(log_ratios: Array, seconds: Array) -> dict[str, float]:
    """Mean absolute and signed error in percent. A positive bias is a prediction too slow."""
    percent = 100 * np.expm1(log_ratios)
    summary: dict[str, float] = {}
    for prefix, errors in (("", percent), ("long_", percent[seconds >= TRAINING_SIZED_S])):
        summary[f"{prefix}rows"] = errors.size
        if errors.size:
            summary[f"{prefix}error_percent"] = round(float(np.abs(errors).mean()), 1)
            summary[f"{prefix}bias_percent"] = round(float(errors.mean()), 1)
    return summary


def cross_validate(root: Path, cards: dict[str, Card]) -> dict[str, dict[str, dict[str, float]]]:
    """Held-out errors by table and card. The "long_" figures cover training-sized kernels."""
    folds: defaultdict[tuple[str, str], list[Array]] = defaultdict(list)
    for fold in range(FOLDS):
        for table, timings, constants in _fitted_tables(Reference(root, fold), cards):
            rows = np.stack([timings.log_ratios(constants), timings.seconds])
            folds[table, timings.card.name].append(rows[:, timings.held_out])
    errors: defaultdict[str, dict[str, dict[str, float]]] = defaultdict(dict)
    for (table, name), parts in folds.items():
        errors[table][name] = _summarize(*np.concatenate(parts, axis=1))
    return errors
