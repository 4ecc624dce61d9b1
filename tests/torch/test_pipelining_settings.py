"""The lines that `--for pytorch` prints, run by the real torch.distributed.pipelining."""

import json
import os
import subprocess

import torch
import torch.distributed as dist
from torch.distributed.pipelining import PipelineStage, schedules

SCHEDULES = "1f1b gpipe interleaved looped-bfs interleaved-zb zb-v dualpipev custom"
MICROBATCHES = 4


def simulate(schedule):
    program = os.environ.get("PIPEPLAN", "build/bin/pipeplan")
    flags = "--for pytorch --model llama-3.1-8b --lora 8 --seq 128 --gpus 2xh100 --pp 2 --json"
    flags += f" --microbatches {MICROBATCHES} --micro-batch 1 --schedule {schedule}"
    return json.loads(subprocess.check_output([program, "simulate", *flags.split()]))


def weight_gradients(layers):
    return torch.stack([layer.weight.grad for layer in layers])


def train_with(plan, rank):
    torch.manual_seed(0)
    layers = [torch.nn.Linear(4, 4).double() for _ in range(plan["model"]["layers"])]
    inputs, targets = torch.randn(2, MICROBATCHES, 4, dtype=torch.double)
    loss_fn = torch.nn.functional.mse_loss
    loss_fn(torch.nn.Sequential(*layers)(inputs), targets).backward()
    expected = weight_gradients(layers)
    for layer in layers:
        layer.zero_grad()

    lines = plan["settings"]
    first_use = next(i for i, line in enumerate(lines) if line.startswith("schedule ="))
    names = {"schedules": schedules, "loss_fn": loss_fn}
    exec("\n".join(lines[:first_use]), names)
    bounds, ranks = names["bounds"], names["ranks"]
    own = {s: slice(bounds[s], bounds[s + 1]) for s in range(len(ranks)) if ranks[s] == rank}
    names["stages"] = [
        PipelineStage(torch.nn.Sequential(*layers[part]), stage, len(ranks), torch.device("cpu"))
        for stage, part in own.items()
    ]
    exec("\n".join(lines[first_use:]), names)
    names["schedule"].step(
        *([inputs] if 0 in own else []),
        target=targets if len(ranks) - 1 in own else None,
        return_outputs=False,
    )
    for part in own.values():
        torch.testing.assert_close(
            weight_gradients(layers[part]), expected[part], rtol=1e-6, atol=0
        )


def greet_only_other_ranks(rank):
    """torch opens its links by a send to each neighbouring stage. At the turn of a V that is the
    rank itself, which NCCL allows and Gloo does not."""
    greetings = PipelineStage._get_init_p2p_neighbors_ops
    PipelineStage._get_init_p2p_neighbors_ops = lambda stage: [
        greeting for greeting in greetings(stage) if greeting.group_peer != rank
    ]


def run_rank(rank, plans, folder):
    greet_only_other_ranks(rank)
    os.chdir(folder)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
    for plan in plans:
        train_with(plan, rank)
    dist.destroy_process_group()


def test_each_schedule_gives_the_unpipelined_gradients(tmp_path):
    plans = [simulate(schedule) for schedule in SCHEDULES.split()]
    (tmp_path / "order.csv").write_text("\n".join(plans[-1]["schedule_order"]["rows"]) + "\n")
    torch.multiprocessing.spawn(run_rank, (plans, tmp_path), nprocs=2)
