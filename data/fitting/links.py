"""Efficiency and latency of a hop over NVLink, PCIe and the network."""

from statistics import median

from .catalog import Card
from .formulas import Constants
from .reference import Reference
from .regression import fit

LINK_CARDS = {
    "nvlink": ("a100-80g", "h100", "h200", "b200"),
    "pcie": ("l40s", "rtx-pro-6000-server"),
}

# The one capture between nodes whose line rate is known: an AWS P4 node has 400 Gb/s
# (github.com/stas00/ml-engineering, network/README.md).
BANDWIDTH_CAPTURE = "nccl_allreduce_2xp4de_srun_prefix.txt"
BANDWIDTH_CAPTURE_BYTES_PER_S = 400e9 / 8
# One GPU in each of two nodes, so that a small all-reduce is two network hops and nothing else.
LATENCY_CAPTURE = "nccl_allreduce_2x1_l40s.txt"


def _network(reference: Reference) -> Constants:
    """Between two nodes each sends the whole buffer once, however many GPUs share the work."""
    large = reference.nccl_test(BANDWIDTH_CAPTURE).items()
    small = reference.nccl_test(LATENCY_CAPTURE).items()
    rate = median(size / seconds for size, seconds in large if size >= 2**29)
    return {
        "efficiency": rate / BANDWIDTH_CAPTURE_BYTES_PER_S,
        "latency_s": median(seconds / 2 for size, seconds in small if size <= 2**10),
    }


def fit_links(reference: Reference, cards: dict[str, Card]) -> dict[str, Constants]:
    links = {
        link: fit([reference.all_reduce(cards[n]) for n in names], {}, "efficiency", "latency_s")
        for link, names in LINK_CARDS.items()
    }
    return links | {"network": _network(reference)}
