"""A write that fails or is interrupted leaves the folder as it was, or with the whole new file."""

import os
import resource
import shlex
import signal
import subprocess

import pytest
from readers import ON_TABLE, PROBE, PROGRAM, READERS, refusal, run, with_samples

WRITERS = {
    "plan": f"{ON_TABLE} -o kept",
    "page": "report plan.json --no-what-if --format html -o kept",
    "settings": "export plan.json -o new.toml",
    "update": "export plan.json --update config.toml",
    "capacity": f"{READERS['prices.csv']} --format json -o kept",
    "cluster": f"{PROBE} -o kept",
    "partition": f"{READERS['pipedream.txt']} -o kept",
    "drawing": f"{READERS['pipedream.txt']} --dot kept",
    "calibration": "calibrate runs.csv -o kept",
}


@pytest.fixture
def folder(tmp_path):
    with_samples(tmp_path)
    (tmp_path / "kept").write_text("the earlier result")
    assert run(tmp_path, f"{READERS['config.toml']} --split 15 -o plan.json").returncode == 0
    return tmp_path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_full_disk_loses_nothing(folder, writer):
    """A limit on file size fails a write part of the way, as a full disk does."""
    before = contents(folder)
    done = run(folder, WRITERS[writer], {resource.RLIMIT_FSIZE: 40}, restore_signals=False)
    assert "cannot be written" in refusal(done)
    assert contents(folder) == before


@pytest.mark.parametrize("writer", WRITERS)
def test_a_read_only_folder_loses_nothing(folder, writer):
    before = contents(folder)
    folder.chmod(0o555)
    # Root would otherwise write regardless.
    plain = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    words = [*plain, PROGRAM, *shlex.split(WRITERS[writer])]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    folder.chmod(0o755)
    assert "cannot be written" in refusal(done)
    assert contents(folder) == before


@pytest.fixture(scope="module")
def interrupter(tmp_path_factory):
    """A library that presses Ctrl-C once a new file's bytes are written, before it has its name."""
    library = tmp_path_factory.mktemp("interrupter") / "interrupt.so"
    source = "#include <signal.h>\nint fsync(int file) { return raise(SIGINT); }"
    compiler = ["gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", library]
    subprocess.run(compiler, input=source, text=True, check=True)
    return library


@pytest.mark.parametrize("writer", WRITERS)
def test_ctrl_c_in_a_write_leaves_only_whole_files(folder, writer, interrupter):
    before = contents(folder)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    done = run(folder, WRITERS[writer], env=os.environ | {"LD_PRELOAD": str(interrupter)})
    interrupted = contents(folder)
    assert done.returncode == -signal.SIGINT
    assert interrupted != before
    assert before.keys() <= interrupted.keys()

    assert run(folder, WRITERS[writer]).returncode == 0
    finished = contents(folder)
    assert not [name for name in interrupted if name.endswith(".tmp")]
    for name, content in interrupted.items():
        assert content in (before.get(name), finished[name]), name


@pytest.mark.parametrize(
    "command",
    [
        f"{ON_TABLE} -o layers.csv",
        f"{ON_TABLE} -o cluster.json",
        f"{READERS['order.csv']} -o order.csv",
        f"{PROBE} -o topo.txt",
        f"{READERS['pipedream.txt']} --dot pipedream.txt",
        f"{READERS['config.toml']} -o data.toml",
        "simulate --model . --gpus h100 -o config.json",
        "calibrate runs.csv -o runs.csv",
        "calibrate runs.csv -o layers.csv",
        "calibrate runs.csv -o workload.json",
        f"{ON_TABLE} -o nanotron.yaml",
        f"{ON_TABLE} -o megatron.sh",
        "report plan.json -o plan.json",
        "export plan.json -o plan.json",
    ],
)
def test_an_input_is_not_written_over(folder, command):
    (folder / "model.json").rename(folder / "config.json")
    before = contents(folder)
    assert "would overwrite" in refusal(run(folder, command))
    assert contents(folder) == before


@pytest.mark.parametrize(
    "command",
    [
        f"{ON_TABLE} -o own.json",
        f"{PROBE} -o own.json",
        "report plan.json --no-what-if -o own.csv",
        "report plan.json --no-what-if --format perfetto -o own.json",
    ],
)
def test_an_earlier_result_is_replaced(folder, command):
    assert [run(folder, command).returncode for _ in range(2)] == [0, 0]
