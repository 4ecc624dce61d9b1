"""What the manual's examples need, and which of them cannot run in a test."""

import json
import struct

BUILDS = "it builds or installs the project"
OUTSIDE = "it needs an installed library, which tests/release builds against"
TESTS = "it is another suite, which `make test-long` runs"
REFERENCE = "it needs the reference data, and takes minutes"
GPUS = "it needs GPUs"
NODES = "it needs several nodes"
SLURM = "it needs Slurm"

# By page: how a command or a block begins, and why it is not run.
NOT_RUN = {
    "README.md": {"make": BUILDS},
    "docs/accuracy.md": {"make accuracy": REFERENCE},
    "docs/checks.md": {
        "pip install": "it installs packages",
        "pytest tests/torch": TESTS,
        "python tests/torch/": TESTS,
    },
    "docs/getting-started.md": {"make": BUILDS},
    "docs/install.md": {
        "cmake --install": BUILDS,
        "find_package(": OUTSIDE,
        "#include <pipeplan/": OUTSIDE,
    },
    "docs/kernels.md": {
        "matmul, batch x": "these are formulas",
        "python data/fit_kernels.py": REFERENCE,
    },
    "docs/probe.md": {
        "pipeplan probe -o cluster.json": GPUS,
        "pipeplan probe --nodes 3": NODES,
        "srun": SLURM,
    },
    "docs/python.md": {"scripts/install-packages": BUILDS, "pip install .": BUILDS},
    "docs/running.md": {
        "make executor": BUILDS,
        "pipeplan run plan.json --data tokens.npy --node 1": NODES,
        "pipeplan run plan.json --data tokens.npy --script slurm": SLURM,
    },
    "docs/speed.md": {"build/benchmarks/": "only `make benchmark` builds it"},
    "docs/architecture.md": {"config.json ─►": "it is a diagram"},
    "docs/validating.md": {"pipeplan probe -o cluster.json": GPUS},
}

# By page: how each command begins that shows a job which does not fit. Its status is 1.
DOES_NOT_FIT = {
    "docs/answers.md": ["pipeplan plan --model llama-3.1-8b --gpus 2xrtx4090"],
    "docs/configs.md": ["pipeplan simulate --from config.toml"],
}

# By page: how a block begins, and the file that it shows. All exist before the page's commands run.
SHOWN_FILES = {
    "docs/calibration.md": {"id,framework": "runs.csv", '{"format"': "ours.json"},
    "docs/capacity.md": {"gpu,per_gpu_hour": "prices.csv"},
    "docs/configs.md": {"dataset =": "config.toml", "resolutions =": "dataset.toml"},
    "docs/files.md": {
        "name,gpu": "layers.csv",
        '{"nodes"': "cluster.json",
        '{"first_layer"': "stage.json",
    },
    "docs/graphs.md": {"name,inputs": "towers.csv"},
    "docs/schedules.md": {"0F0": "order.csv"},
}

# The pages whose examples use the files of another.
BORROWS = {"docs/partition.md": "docs/files.md", "docs/schedules.md": "docs/files.md"}


def tokens_npy(count, vocabulary):
    header = f"{{'descr': '<u2', 'fortran_order': False, 'shape': ({count},), }}".ljust(117) + "\n"
    tokens = struct.pack(f"<{count}H", *(index * 7 % vocabulary for index in range(count)))
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode() + tokens


def pipedream_chain(count):
    costs = (
        "forward_compute_time=1, backward_compute_time=2, activation_size=1000, parameter_size=9"
    )
    nodes = [f"node{index} -- Linear() -- {costs}\n" for index in range(count)]
    return "".join(nodes + [f"\tnode{index} -- node{index + 1}\n" for index in range(count - 1)])


def workload_chain(count):
    nodes = [{"id": index, "fpgaLatency": 1 + index % 3, "size": 1000} for index in range(count)]
    edges = [{"sourceId": index, "destId": index + 1, "cost": 0.1} for index in range(count - 1)]
    return {"nodes": nodes, "edges": edges}


def all_reduce_output():
    """As nccl-tests prints it for two nodes of two GPUs. The times are made up."""
    ranks = [
        f"#  Rank  {rank} Group  0 Pid  100 on node{rank // 2} device  {rank % 2} "
        f"[0000:0{rank}:00] NVIDIA H100 80GB HBM3"
        for rank in range(4)
    ]
    titles = "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong"
    rows = []
    for size in (1 << 10, 1 << 20, 1 << 30):
        time_us = 30 + size / 10_000
        rate = size / time_us / 1000
        figures = f"{time_us:.1f} {rate:.2f} {1.5 * rate:.2f} 0"
        rows.append(f"{size} {size // 4} float sum -1 {figures} {figures}")
    start = "# nThread 1 nGpus 1 minBytes 1024 maxBytes 1073741824 step: 1024(factor)"
    return "\n".join([start, "# Using devices", *ranks, titles, *rows, ""])


TWO_H100S = "name, memory.total [MiB]\n" + "NVIDIA H100 80GB HBM3, 81559 MiB\n" * 2
TINY_GPT2 = {"model_type": "gpt2", "n_layer": 1, "n_embd": 16, "n_head": 1, "vocab_size": 64}
TINY_LLAMA = {
    "model_type": "llama",
    "num_hidden_layers": 1,
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_attention_heads": 1,
    "vocab_size": 64,
    "max_position_embeddings": 4096,
}

# By page: small stand-ins for the files that a reader would have.
PROVIDED = {
    "docs/partition.md": {"gnmt.txt": pipedream_chain(8), "bert.json": workload_chain(8)},
    "docs/probe.md": {
        "cluster.json": {
            "format": "pipeplan/cluster",
            "version": 1,
            "nodes": [{"gpus": [{"type": "rtx4090"}, {"type": "rtx4090"}]}],
        },
        "node0-gpus.csv": TWO_H100S,
        "node1-gpus.csv": TWO_H100S,
        "node0-topo.txt": "\tGPU0\tGPU1\nGPU0\t X \tNV18\nGPU1\tNV18\t X \n",
        "allreduce-2-nodes.txt": all_reduce_output(),
    },
    "docs/running.md": {"gpt2/config.json": TINY_GPT2, "tokens.npy": tokens_npy(10_000, 64)},
    "docs/validating.md": {
        "cluster.json": {"nodes": [{"gpus": [{"type": "cpu", "memory": "1GiB"}] * 2}]},
        "Llama-3.1-8B/config.json": TINY_LLAMA,
        "tokens.npy": tokens_npy(33 * 512, 64),
    },
}


def write(folder, files):
    for name, content in files.items():
        text = json.dumps(content) if isinstance(content, dict) else content
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
