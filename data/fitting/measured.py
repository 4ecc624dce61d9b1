"""Constants of the cards that have timing tables by shape."""

from dataclasses import dataclass

from .catalog import Card
from .formulas import Constants
from .reference import Reference
from .regression import fit

MATMUL = ("matmul_efficiency", "matmul_tail_waves", "matmul_ramp_depth")
ATTENTION = ("attention_efficiency", "attention_tail_waves", "attention_ramp_keys")

# The residual additions are too long to show their own latency.
ELEMENTWISE_LATENCY_S = 3e-6
# FlashAttention 2 on an RTX 4090, head size 128, no mask: 169.28 TFLOP/s forward and 124.57
# backward (github.com/apache/tvm, tl_doc/flash_perf.md), taking backward as 2.5 times the FLOPs.
GDDR_BACKWARD_RATIO = 2.5 * 169.28 / 124.57
# No table covers a card since Ampere with GDDR memory, apart from the 72 W L4.
ASSUMED_FP32_EFFICIENCY = 0.6

# The cards of the inference tables, and whose residual additions give their memory efficiency.
INFERENCE_CARDS = {
    "a100-80g": "a100-80g",
    "h100": "h100",
    "h200": "h100",
    "b200": "a100-80g",
    "l40s": "a40",
    "rtx-pro-6000-server": "a40",
}


@dataclass(frozen=True)
class Entry:
    """A card's constants and the sentence that says where they come from."""

    basis: str
    constants: Constants


def select(constants: Constants, *names: str) -> Constants:
    return {name: constants[name] for name in names}


def _fit_inference(reference: Reference, cards: dict[str, Card]) -> dict[str, Constants]:
    fitted = {}
    for name, memory_from in INFERENCE_CARDS.items():
        c = {
            "kernel_latency_s": ELEMENTWISE_LATENCY_S,
            "fp32_efficiency": ASSUMED_FP32_EFFICIENCY,
            "attention_backward_ratio": GDDR_BACKWARD_RATIO,
        }
        c = fit([reference.residual_add(cards[memory_from])], c, "memory_efficiency")
        c = fit([reference.inference_matmul(cards[name])], c, "kernel_latency_s", *MATMUL)
        fitted[name] = fit([reference.inference_attention(cards[name])], c, *ATTENTION)
    return fitted


def _refit_to_training(reference: Reference, card: Card, c: Constants) -> Constants:
    """Nearly all training attention rows have one length, so the ramp stays as it is."""
    c = fit([reference.training_matmul(card)], c, *MATMUL)
    attention = [
        reference.training_attention_forward(card),
        reference.training_attention_backward(card),
    ]
    return fit(
        attention, c, "attention_efficiency", "attention_tail_waves", "attention_backward_ratio"
    )


def fit_measured(reference: Reference, cards: dict[str, Card]) -> dict[str, Entry]:
    """Fit to the inference tables, then to the training tables where a card has them."""
    c = _fit_inference(reference, cards)
    c["b200"] = _refit_to_training(reference, cards["b200"], c["b200"])
    pcie = _refit_to_training(reference, cards["a100-80g-pcie"], c["a100-80g"])
    pcie = fit([reference.fp32_matmul(cards["a100-80g-pcie"])], pcie, "fp32_efficiency")
    c["a100-80g-pcie"] = pcie
    # The SXM card's inference kernel is slower than the training kernel on the weaker PCIe card.
    c["a100-80g"] |= select(pcie, *ATTENTION, "attention_backward_ratio", "fp32_efficiency")

    c["h100"] = fit([reference.fp32_matmul(cards["h100"])], c["h100"], "fp32_efficiency")
    for name in ("h200", "b200"):
        c[name] |= select(c["h100"], "fp32_efficiency")
    for name in ("h100", "h200"):
        c[name] |= select(pcie, "attention_backward_ratio")

    a40 = c["l40s"] | select(c["a100-80g"], "kernel_latency_s", *MATMUL)
    a40 = fit([reference.layer_matmul(cards["a40"])], a40, "matmul_efficiency")
    speedup = a40["matmul_efficiency"] / c["l40s"]["matmul_efficiency"]
    c["a40"] = a40 | {"attention_efficiency": a40["attention_efficiency"] * speedup}

    inference = "Fitted to its inference matmul and forward attention tables"
    training = "Fitted to its training matmul and attention tables"
    basis = {
        "a100-80g": "Fitted to its inference matmul table, with a100-80g-pcie's attention.",
        "a100-80g-pcie": f"{training}.",
        "b200": f"{training}.",
        "h100": f"{inference} (FlashAttention 3).",
        "h200": f"{inference} (FlashAttention 3).",
        "l40s": f"{inference}.",
        "rtx-pro-6000-server": f"{inference}.",
        "a40": "Efficiencies fitted to its layer timings, with attention scaled from l40s.",
    }
    return {name: Entry(basis[name], constants) for name, constants in c.items()}
