"""Constants of the cards without a table by shape, derived from those that have one."""

from dataclasses import dataclass
from enum import Enum, auto
from statistics import median

import numpy as np
from scipy.optimize import brentq

from . import formulas
from .catalog import Card
from .formulas import Constants
from .measured import Entry, select
from .reference import Reference
from .regression import BOUNDS, fit

# A projection in a layer of about 7B parameters, whose rate is a card's typical rate.
TYPICAL_PRODUCT = {"batch": 1, "m": 8192, "n": 4096, "k": 4096}

# Assumed for the memory-efficient attention kernel, which Volta and Turing run.
NO_FLASH_SHARE_OF_MATMUL = 0.4
NO_FLASH_BACKWARD_RATIO = 3.5


class Attention(Enum):
    """How a card's attention efficiency follows from its matmul efficiency."""

    # In the same proportion as on the card that lends the shape constants.
    LIKE_DONOR = auto()
    # Equal to it: with the tensor rate halved, softmax and loads hide behind the products.
    HALF_RATE = auto()
    NO_FLASH = auto()


@dataclass(frozen=True)
class Recipe:
    """The cards from which one card's constants are put together."""

    shape: str
    # Lends the ratio of typical to best rate: l40s if the power limit holds long products back.
    typical: str
    attention: Attention
    # a40 for GDDR with ECC on by default, which takes a share of the bandwidth.
    memory: str = "a100-80g"
    # Lends the best rate as a share of the datasheet's, if the card has no usable row of its own.
    best: str | None = None


_PRO = "rtx-pro-6000-server"
RECIPES = {
    "v100-16g": Recipe("a100-80g", "a100-80g", Attention.NO_FLASH),
    "v100-32g": Recipe("a100-80g", "a100-80g", Attention.NO_FLASH),
    "rtx2080ti": Recipe("a100-80g", "a100-80g", Attention.NO_FLASH, best="rtx3090"),
    "rtx3090": Recipe("a40", "a100-80g", Attention.HALF_RATE),
    "rtx3090ti": Recipe("a40", "a100-80g", Attention.HALF_RATE),
    "rtx4090": Recipe("l40s", "a100-80g", Attention.HALF_RATE),
    # Its own rows were taken at 400 W of the card's 575 W.
    "rtx5090": Recipe(_PRO, "a100-80g", Attention.HALF_RATE, best="rtx4090"),
    "rtx-a5000": Recipe("a40", "a100-80g", Attention.LIKE_DONOR),
    "rtx-a6000": Recipe("a40", "a100-80g", Attention.LIKE_DONOR),
    "rtx4000-ada": Recipe("l40s", "a100-80g", Attention.LIKE_DONOR),
    "rtx6000-ada": Recipe("l40s", "l40s", Attention.LIKE_DONOR),
    "a10": Recipe("a40", "l40s", Attention.LIKE_DONOR, "a40", best="l4"),
    "a10g": Recipe("a40", "a100-80g", Attention.HALF_RATE, "a40"),
    "l4": Recipe("l40s", "l40s", Attention.LIKE_DONOR, "a40"),
    "l40": Recipe("l40s", "a100-80g", Attention.HALF_RATE, "a40"),
    "h100-pcie": Recipe("h100", "h100", Attention.LIKE_DONOR, "h100"),
    "h100-nvl": Recipe("h100", "h100", Attention.LIKE_DONOR, "h100"),
    "gh200": Recipe("h100", "h100", Attention.LIKE_DONOR, "h100"),
}

# Cards that take every constant from a sibling.
SIBLINGS = {
    "rtx3090": "rtx3060 rtx3060ti rtx3070 rtx3070ti rtx3080-10g rtx3080-12g rtx3080ti",
    "rtx4090": "rtx4060 rtx4060ti-8g rtx4060ti-16g rtx4070 rtx4070-super rtx4070ti "
    "rtx4070ti-super rtx4080 rtx4080-super",
    "rtx5090": "rtx5060 rtx5060ti-8g rtx5060ti-16g rtx5070 rtx5070ti rtx5080",
    "rtx-a5000": "rtx-a4000",
    "rtx6000-ada": "rtx5000-ada",
    _PRO: "rtx-pro-6000",
    "v100-16g": "v100-16g-pcie",
    "v100-32g": "v100-32g-pcie titan-rtx",
    "a100-80g": "a100-40g",
    "a100-80g-pcie": "a100-40g-pcie",
}

# Whose fp32 table sets a card's fp32 efficiency.
FP32_FROM = {"l4": "l4", "a100-40g-pcie": "a100-40g-pcie"} | dict.fromkeys(
    ("v100-16g", "v100-32g", "v100-16g-pcie", "v100-32g-pcie", "titan-rtx", "rtx2080ti"),
    "v100-32g-pcie",
)


def typical_rate(card: Card, constants: Constants) -> float:
    """FLOP/s that the matmul formula gives for TYPICAL_PRODUCT."""
    shape = {key: np.array([float(size)]) for key, size in TYPICAL_PRODUCT.items()}
    flops = 2 * float(np.prod(list(shape.values())))
    return flops / float(formulas.matmul(card, constants, shape)[0])


def _with_attention(donor: Constants, c: Constants, kind: Attention) -> Constants:
    share = {
        Attention.LIKE_DONOR: donor["attention_efficiency"] / donor["matmul_efficiency"],
        Attention.HALF_RATE: 1.0,
        Attention.NO_FLASH: NO_FLASH_SHARE_OF_MATMUL,
    }[kind]
    c = c | {"attention_efficiency": share * c["matmul_efficiency"]}
    if kind is Attention.NO_FLASH:
        c["attention_backward_ratio"] = NO_FLASH_BACKWARD_RATIO
    return c


def _from_recipe(
    reference: Reference, cards: dict[str, Card], measured: dict[str, Entry], name: str
) -> Entry:
    recipe, card = RECIPES[name], cards[name]
    best_card, typical_card = cards[recipe.best or name], cards[recipe.typical]
    best = reference.best_matmul_rate(best_card) * card.tensor_rate / best_card.tensor_rate
    typical = typical_rate(typical_card, measured[recipe.typical].constants)
    target = best * typical / reference.best_matmul_rate(typical_card)

    donor = measured[recipe.shape].constants
    c = donor | select(measured[recipe.memory].constants, "memory_efficiency")
    c["matmul_efficiency"] = brentq(
        lambda efficiency: typical_rate(card, c | {"matmul_efficiency": efficiency}) - target,
        *BOUNDS["matmul_efficiency"],
    )
    whose = f"{recipe.best}'s" if recipe.best else "its own"
    basis = f"Shape constants of {recipe.shape}, efficiency from {whose} best matmul rate."
    return Entry(basis, _with_attention(donor, c, recipe.attention))


def _t4(reference: Reference, card: Card, measured: dict[str, Entry]) -> Entry:
    """No 16-bit timing exists. The 70 W limit is taken to slow fp16 as much as it slows fp32."""
    donor = measured["a100-80g"].constants
    c = donor | select(measured["a40"].constants, "memory_efficiency")
    c = fit([reference.fp32_matmul(card)], c, "fp32_efficiency")
    c["matmul_efficiency"] = c["fp32_efficiency"]
    basis = "Shape constants of a100-80g, efficiency assumed equal to its fitted fp32 one."
    return Entry(basis, _with_attention(donor, c, Attention.NO_FLASH))


def complete(
    reference: Reference, cards: dict[str, Card], measured: dict[str, Entry]
) -> dict[str, Entry]:
    """Give every catalog card an entry, in catalog order, and add "default"."""
    entries = measured | {name: _from_recipe(reference, cards, measured, name) for name in RECIPES}
    entries["t4"] = _t4(reference, cards["t4"], measured)
    for donor, names in SIBLINGS.items():
        entry = Entry(f"Borrowed from {donor}.", entries[donor].constants)
        entries |= dict.fromkeys(names.split(), entry)
    for name, source in FP32_FROM.items():
        table = reference.fp32_matmul(cards[source])
        refitted = fit([table], entries[name].constants, "fp32_efficiency")
        entries[name] = Entry(entries[name].basis, refitted)

    if missing := cards.keys() - entries.keys():
        raise ValueError(f"add {', '.join(sorted(missing))} to SIBLINGS in fitting/borrowed.py")
    entries = {name: entries[name] for name in cards}
    keys = entries["h100"].constants
    medians = {key: median(entry.constants[key] for entry in measured.values()) for key in keys}
    return entries | {"default": Entry("Medians of the cards with a table by shape.", medians)}
