"""Write data/kernels.json from the published timings under $PIPEPLAN_REFERENCE."""

import argparse
import json
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fitting.borrowed import complete
from fitting.catalog import Card, load_catalog
from fitting.formulas import Constants
from fitting.links import fit_links
from fitting.measured import fit_measured
from fitting.reference import Reference
from fitting.regression import BOUNDS
from fitting.validation import cross_validate

DATA = Path(__file__).resolve().parent
OUTPUT = DATA / "kernels.json"
DEFAULT_REFERENCE = DATA.parent.parent / "shared/reference"
CHECK_TOLERANCE = 0.01


def rounded(constants: Constants) -> Constants:
    """Four significant digits, in a fixed order."""
    return {key: float(f"{constants[key]:.4g}") for key in BOUNDS if key in constants}


def fit_constants(reference: Reference, cards: dict[str, Card]) -> dict[str, Any]:
    entries = complete(reference, cards, fit_measured(reference, cards))
    return {
        "gpus": {name: {"basis": e.basis, **rounded(e.constants)} for name, e in entries.items()},
        "links": {name: rounded(c) for name, c in fit_links(reference, cards).items()},
    }


def differences(committed: dict[str, Any], fitted: dict[str, Any]) -> Iterator[str]:
    """Describe each constant that is on one side only or differs by more than the tolerance."""

    def numbers(document: dict[str, Any]) -> dict[str, Any]:
        return {
            f"{section}.{name}.{key}": value
            for section in fitted
            for name, entry in document.get(section, {}).items()
            for key, value in entry.items()
            if key != "basis"
        }

    old, new = numbers(committed), numbers(fitted)
    for key in sorted(old.keys() | new.keys()):
        comparable = key in new and isinstance(old.get(key), int | float)
        if not comparable or not math.isclose(old[key], new[key], rel_tol=CHECK_TOLERANCE):
            yield f"{key}: committed {old.get(key, 'nothing')}, fitted {new.get(key, 'nothing')}"


def to_json(value: object, indent: str = "") -> str:
    """JSON with each innermost object on one line, so that a refit gives a readable diff."""
    if not isinstance(value, dict) or not any(isinstance(v, dict) for v in value.values()):
        return json.dumps(value)
    inner = indent + "  "
    members = (f"{inner}{json.dumps(key)}: {to_json(v, inner)}" for key, v in value.items())
    return "{\n" + ",\n".join(members) + f"\n{indent}}}"


def print_errors(errors: dict[str, dict[str, dict[str, float]]]) -> None:
    print(f"{'held-out error, %':<50}{'rows':>6}{'all':>7}{'>=0.2ms':>9}{'bias':>7}")
    for table, by_card in errors.items():
        for name, e in by_card.items():
            long, bias = e.get("long_error_percent", "-"), e.get("long_bias_percent", "-")
            print(f"{table:<29}{name:<21}{e['rows']:>6}{e['error_percent']:>7}{long:>9}{bias:>7}")


def run(check: bool) -> int:
    root = Path(os.environ.get("PIPEPLAN_REFERENCE", DEFAULT_REFERENCE))
    if not (root / "published/kernels").is_dir():
        raise ValueError(f"no published/kernels under {root}; set PIPEPLAN_REFERENCE")
    cards = load_catalog(DATA / "gpus.json")
    fitted = fit_constants(Reference(root), cards)
    if check:
        found = list(differences(json.loads(OUTPUT.read_text(encoding="utf-8")), fitted))
        print("\n".join(found) or f"{OUTPUT.name} agrees with a fresh fit")
        return 1 if found else 0
    errors = cross_validate(root, cards)
    OUTPUT.write_text(to_json(fitted | {"errors": errors}) + "\n", encoding="utf-8")
    print_errors(errors)
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--check",
        action="store_true",
        help="write nothing; exit 1 if a committed constant is over 1%% from a fresh fit",
    )
    try:
        return run(parser.parse_args().check)
    except (OSError, ValueError) as error:
        print(f"fit_kernels: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
