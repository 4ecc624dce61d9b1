"""Calls the built program."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

PROGRAM = os.environ.get(
    "PIPEPLAN", str(Path(__file__).resolve().parents[1] / "build/bin/pipeplan")
)


def pipeplan(folder: Path, command: str) -> dict[str, Any]:
    """The JSON that the command prints. An answer of "no" is still an answer."""
    result = subprocess.run(
        [PROGRAM, *command.split(), "--json"], cwd=folder, text=True, capture_output=True
    )
    answer: dict[str, Any] = json.loads(result.stdout or "{}")
    if not answer or answer.get("failure"):
        raise SystemExit(f"pipeplan {command}\n{result.stderr}")
    return answer
