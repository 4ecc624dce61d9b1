"""Drives the built program as a user would. PIPEPLAN_TEST_DEVICE=cuda puts the ranks on GPUs."""

import functools
import importlib
import json
import os
import shlex
import subprocess
import time
from pathlib import Path

import pytest
from models import sample_flags

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = os.environ.get("PIPEPLAN", str(ROOT / "build/bin/pipeplan"))
ON_GPU = os.environ.get("PIPEPLAN_TEST_DEVICE") == "cuda"
MIB = 1 << 20
ANY_TIME = "--step-tolerance 1e9 --replay-tolerance 1e9"

cpu_only = pytest.mark.skipif(ON_GPU, reason="this is about CPU ranks")


def needs(module):
    """A GPU machine may be offline, with torch alone. Anywhere else the module must be there."""
    return pytest.importorskip(module) if ON_GPU else importlib.import_module(module)


def published_model(name):
    """Its folder. The files are named, since not every mirror of the hub can list them."""
    download = needs("huggingface_hub").hf_hub_download
    for file in ("tokenizer.json", "tokenizer_config.json", "model.safetensors"):
        download(name, file)
    return os.path.dirname(download(name, "config.json"))


@functools.cache
def cards():
    names = subprocess.check_output(
        ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"], text=True
    )
    return [name.strip() for name in names.splitlines()]


def gpus(*mebibytes):
    names = ["cpu"] * len(mebibytes)
    if ON_GPU:
        names = cards() if len(cards()) >= len(mebibytes) else cards()[:1] * len(mebibytes)
    return shlex.quote(
        ",".join(f"{n}:{size}MiB" for n, size in zip(names, mebibytes, strict=False))
    )


def sharing(ranks):
    return "--share-gpu" if ON_GPU and ranks > len(cards()) else ""


def processes_of(launcher):
    """The executors that a launcher has started, by label: rank-0, rank-1, liaison."""
    found = {}
    for pid in Path(f"/proc/{launcher}/task/{launcher}/children").read_text().split():
        found[Path(f"/proc/{pid}/cmdline").read_text().split("\0")[1]] = int(pid)
    return found


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def read_until(process, text):
    seen = ""
    while text not in seen:
        line = process.stderr.readline()
        assert line, f"it ended before {text!r}:\n{seen}"
        seen += line
    return seen


def losses(run):
    return [step["loss"] for step in run["steps"]]


def check(result, gradient_tolerance=1e-5):
    assert result["failure"] is None
    assert result["gradient_error"] <= gradient_tolerance
    assert result["loss_error"] <= gradient_tolerance
    assert result.get("sent_error", 0) == 0
    for rank in result["ranks"]:
        # CUDA rounds each tensor up, and its kernels' workspaces show on so small a model.
        allowed = 0.03 * rank["measured_peak_bytes"] + 4 * MIB if ON_GPU else 0
        assert rank["predicted_peak_bytes"] == pytest.approx(
            rank["measured_peak_bytes"], rel=0.01, abs=allowed
        )


class Desk:
    """A folder to work in."""

    def __init__(self, folder):
        self.folder = folder
        self.started = []

    def start(self, command, prefix=(), **options):
        words = shlex.split(command)
        if words[0] in ("run", "validate") and (self.folder / words[1]).exists():
            words += sharing(len(self.read(words[1])["devices"])).split()
        process = subprocess.Popen(
            [*prefix, PROGRAM, *words],
            cwd=self.folder,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            **options,
        )
        self.started.append(process)
        return process

    def call(self, command, status=(0,), **options):
        process = self.start(command, **options)
        process.out, process.err = process.communicate(timeout=900)
        assert process.returncode in status, f"{command}\n{process.err}\n{process.out[:3000]}"
        return process

    def json(self, command, status=(0,)):
        answer = json.loads(self.call(f"{command} --json", status).out)
        if ON_GPU:  # Such a machine may have torch alone.
            return answer
        return importlib.import_module("schema_check").conforming(command.split()[0], answer)

    def refusal(self, command):
        message = self.call(command, status=(2,)).err
        assert "\nfix: " in message
        return message

    def read(self, name):
        return json.loads((self.folder / name).read_text())

    def write(self, name, content):
        (self.folder / name).write_text(json.dumps(content))
        return name

    def simulate(self, config, flags="", ranks=2, tokens=40, name="plan.json"):
        """Writes a plan for roomy ranks. Later flags override earlier ones."""
        batch = "" if "--global-batch" in flags else "--microbatches 4"
        return self.json(
            f"simulate --model {self.write('config.json', config)} {sample_flags(config, tokens)} "
            f"--gpus {gpus(*[8192] * ranks)} --weights fp32 {batch} -o {name} {flags}",
            status=(0, 1),
        )

    def validate(self, flags=""):
        return self.json(f"validate plan.json --steps 1 {ANY_TIME} {flags}", status=(0, 1))
