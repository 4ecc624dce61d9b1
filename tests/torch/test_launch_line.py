"""The launch line for diffusion-pipe, run under the real torchrun."""

import json
import os
import subprocess
import sys
from pathlib import Path

# Takes its card and its rendezvous as diffusion-pipe's train.py does.
TRAINER = """
import argparse, os
import torch.distributed as dist

parser = argparse.ArgumentParser()
parser.add_argument("--local_rank", type=int, default=-1)
parser.add_argument("--config")
parser.add_argument("--deepspeed", action="store_true")
card = os.environ["CUDA_VISIBLE_DEVICES"].split(",")[parser.parse_args().local_rank]
os.environ["MASTER_PORT"] = "29500"
dist.init_process_group("gloo")
with open(f"rank{dist.get_rank()}", "w") as file:
    file.write(card)
dist.barrier()
"""


def launch_commands(*flags):
    program = os.environ.get("PIPEPLAN", "build/bin/pipeplan")
    job = ["--model", "wan2.1-t2v-1.3b", "--lora", "8", "--for", "diffusion-pipe", "--json"]
    plan = subprocess.run([program, "simulate", *job, *flags], capture_output=True, check=True)
    text = "\n".join(json.loads(plan.stdout)["launch"]).replace("\\\n", "")
    return [line for line in text.splitlines() if not line.startswith("#")]


def cards_by_rank(commands, folder):
    (folder / "train.py").write_text(TRAINER)
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    launchers = [
        subprocess.Popen(["timeout", "120", "sh", "-c", command], cwd=folder, env=environment)
        for command in commands
    ]
    assert [launcher.wait() for launcher in launchers] == [0] * len(commands)
    return [int(path.read_text()) for path in sorted(folder.glob("rank*"))]


def test_ranks_get_the_cards_in_the_plans_order(tmp_path):
    commands = launch_commands("--gpus", "3xrtx4090", "--order", "2,0,1")
    assert cards_by_rank(commands, tmp_path) == [2, 0, 1]


def test_ranks_follow_the_plan_over_unequal_nodes(tmp_path):
    node = {"host": "127.0.0.1", "count": 2, "gpus": [{"type": "rtx4090"}] * 2}
    (tmp_path / "cluster.json").write_text(json.dumps({"nodes": [node]}))
    commands = launch_commands("--cluster", tmp_path / "cluster.json", "--order", "3,2,1")
    assert len(commands) == 2
    assert cards_by_rank(commands, tmp_path) == [1, 0, 1]
