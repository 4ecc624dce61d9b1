"""The cards of data/gpus.json and the spellings that name them."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

PCIE_X16_BYTES_PER_S = {3: 15.75e9, 4: 31.5e9, 5: 63e9}


@dataclass(frozen=True)
class Card:
    """One catalog card. Rates are FLOP/s and bytes/s."""

    name: str
    spellings: frozenset[str]
    multiprocessors: int
    tensor_rate: float
    fp32_rate: float
    memory_rate: float
    pcie_rate: float
    nvlink_rate: float


def normalize(spelling: str) -> str:
    """Reduce a GPU name to the form in which pipeplan compares names."""
    words = re.sub("nvidia|geforce|tesla|generation", "", spelling.lower())
    return re.sub("[^a-z0-9]", "", words).replace("gb", "g")


def load_catalog(path: Path) -> dict[str, Card]:
    """Read the catalog by card name, refusing a spelling that names two cards."""
    cards: dict[str, Card] = {}
    for gpu in json.loads(path.read_text(encoding="utf-8"))["gpus"]:
        names = [gpu["name"], gpu["title"], *gpu["aliases"], *gpu["assumed_for"]]
        spellings = frozenset(map(normalize, names))
        for other in cards.values():
            if shared := spellings & other.spellings:
                raise ValueError(f"'{min(shared)}' names both {other.name} and {gpu['name']}")
        cards[gpu["name"]] = Card(
            name=gpu["name"],
            spellings=spellings,
            multiprocessors=gpu["multiprocessors"],
            tensor_rate=gpu["tflops"]["fp16"] * 1e12,
            fp32_rate=gpu["tflops"]["fp32"] * 1e12,
            memory_rate=gpu["memory_gbps"] * 1e9,
            pcie_rate=PCIE_X16_BYTES_PER_S[gpu["pcie_generation"]] * gpu["pcie_lanes"] / 16,
            nvlink_rate=gpu["nvlink_gbps"] * 1e9,
        )
    return cards
