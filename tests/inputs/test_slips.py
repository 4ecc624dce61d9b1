"""What a new user types, and the way on that they are shown."""

import json

import pytest
from readers import READERS, refusal, run, sample, with_samples

JOB = "plan --model gpt2"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("plan --model wan2.1 --gpus h100", "nearest are wan2.1-"),
        (f"{JOB} --gpus 4070tis", "did you mean 'rtx4070ti-super'"),
        (f"{JOB} --gpus rtx3090x2", "2xrtx3090"),
        (f"{JOB} --gpus h100 --batch-size 4", "--global-batch or --micro-batch"),
        ("plan --config config.toml", "use --from"),
        ("plan config.toml", "put --from before"),
        (f"{JOB} --gpus h100 -o page.html", "pipeplan report plan.json -o page.html"),
    ],
)
def test_the_fix_names_what_was_meant(tmp_path, command, expected):
    assert expected in refusal(run(with_samples(tmp_path), command))


def test_a_second_list_of_gpus_is_warned_of(tmp_path):
    assert "only the last --gpus" in run(tmp_path, f"{JOB} --gpus h100 --gpus h200").stderr


def test_milliseconds_in_a_table_of_runs_are_warned_of(tmp_path):
    assert "in seconds" not in run(with_samples(tmp_path), "calibrate runs.csv").stderr
    (tmp_path / "runs.csv").write_text(sample("runs.csv").replace(",1.1,", ",1100,"))
    assert "is it in seconds" in run(tmp_path, "calibrate runs.csv").stderr


def test_two_nodes_in_one_capture_are_refused(tmp_path):
    (tmp_path / "both.csv").write_text(sample("nvidia-smi.csv") * 2)
    assert "both.csv:4: a second header" in refusal(run(tmp_path, "probe both.csv"))


def on_nodes(folder, **keys):
    node = {"gpus": [{"type": "h100", "count": 2}], **keys}
    (folder / "cluster.json").write_text(json.dumps({"nodes": [node]}))
    job = "--model gpt2 --cluster cluster.json --for megatron --pp 2 --dp 3"
    return run(folder, f"simulate {job} --json")


def test_a_range_of_hosts_names_the_nodes_to_start_on(tmp_path):
    plan = json.loads(on_nodes(tmp_path, host="h[09-10,3].lab").stdout)
    assert len(plan["devices"]) == 6
    assert "the nodes h09.lab,h10.lab,h3.lab:" in plan["launch"][0]
    assert "--master_addr=h09.lab" in " ".join(plan["launch"])


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"host": "h[1-4]", "count": 3}, "names 4 nodes"),
        ({"host": "h[4-1]"}, "no rising range"),
        ({"host": "r[1-2]h[1-2]"}, "two ranges"),
        ({"host": "h[0-9999999]"}, "too many nodes"),
    ],
)
def test_a_wrong_range_of_hosts_is_refused(tmp_path, keys, expected):
    assert expected in refusal(on_nodes(tmp_path, **keys))


def test_the_largest_job_that_fits_is_exported(tmp_path):
    asked = "capacity --from config.toml --gpus rtx4080,rtx4090 --max lora -o most.json"
    assert run(with_samples(tmp_path), asked).returncode == 0
    rank = json.loads((tmp_path / "most.json").read_text())["value"]
    assert f"rank = {rank};" in run(tmp_path, "export most.json").stdout


def test_an_update_says_when_gpus_are_left_unused(tmp_path):
    def notes(flags):
        run(with_samples(tmp_path), f"{READERS['config.toml']} {flags} -o plan.json")
        done = run(tmp_path, "export plan.json --update config.toml --json")
        return " ".join(json.loads(done.stdout)["notes"])

    assert "uses 1 of 2 GPUs" in notes("--pp 1 --dp 1")
    assert "of 2 GPUs" not in notes("--pp 2")


TIMES = "name,forward_s,backward_s"


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (
            "layers.csv",
            f"{TIMES}\na,1,2\n{TIMES},saved_bytes\nb,1,2,3\n",
            ":3: this header differs",
        ),
        ("layers.csv", f"{TIMES}\na,1,2\nname,backward_s,forward_s\nb,2,1\n", "header differs"),
        (
            "layers.csv",
            "name;forward_s;backward_s;saved_bytes\na;1,250;2,500;512.000\n",
            "'512.000'",
        ),
        ("prices.csv", "gpu;purchase;watts;per_kwh\nh100;30.000;700;0\n", "decimals or thousands"),
        ("nvidia-smi.csv", "name;memory.total [MiB]\nNVIDIA H200;81.559 MiB\n", "has a point"),
        ("cluster.json", sample("cluster.json").replace("12GB/s", "12gb/s"), "bits or bytes"),
        ("model.json", sample("model.json").replace("n_size", "n_szie"), "mean 'hidden_size'"),
        ("model.json", '{"model_type": "llama", "tie_word_embedings": true}', "embeddings'"),
    ],
)
def test_what_could_be_misread_is_refused(tmp_path, name, text, expected):
    (with_samples(tmp_path) / name).write_text(text)
    assert expected in refusal(run(tmp_path, READERS[name]))


def test_joined_tables_keep_every_row(tmp_path):
    (with_samples(tmp_path) / "layers.csv").write_text(f"{TIMES}\na,1,2\n{TIMES.upper()}\nb,1,2\n")
    plan = json.loads(run(tmp_path, f"{READERS['layers.csv']} --json").stdout)
    assert [layer["name"] for layer in plan["layers"]] == ["a", "b"]


def test_a_list_in_a_cell_is_not_a_decimal(tmp_path):
    runs = sample("runs.csv").replace("8,2,1,4096,1,64,none", '8,2,2,4096,1,64,"2,4"')
    (tmp_path / "runs.csv").write_text(runs)
    assert "recompute: '2,4' is not supported" in run(tmp_path, "predict runs.csv").stderr


def test_a_rate_that_has_lost_its_unit_is_refused(tmp_path):
    node = {"gpus": [{"type": "h100", "count": 2}], "link": {"bandwidth": 450}}
    (tmp_path / "cluster.json").write_text(json.dumps({"nodes": [node]}))
    job = "simulate --model llama-3.2-1b"
    assert "too slow" in refusal(run(tmp_path, f"{job} --cluster cluster.json"))
    assert "too slow" in refusal(run(tmp_path, f"{job} --gpus 2xh100 --link 12"))
