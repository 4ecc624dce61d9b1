"""T5's outputs, gradients and data against transformers and PEFT."""

import math

import pytest
from harness import ON_GPU, ROOT, gpus, losses, needs, published_model
from models import FLAN, T5
from test_against_libraries import (
    assert_same_gradients,
    close,
    gradients_as_stored,
    plan_for,
    saved_gradients,
    stirred,
)

torch = needs("torch")
numpy = needs("numpy")
transformers = needs("transformers")
safetensors = needs("safetensors.torch")

PAIRS = "--data pairs.safetensors --eval-data pairs.safetensors --save-batch batch.safetensors"


def saved_model(desk, config):
    torch.manual_seed(0)
    options = {key: value for key, value in config.items() if key != "model_type"}
    model = transformers.T5ForConditionalGeneration(
        transformers.T5Config(**options, dropout_rate=0.0, attn_implementation="eager")
    )
    if not config.get("tie_word_embeddings", True):  # Only a checkpoint can untie it otherwise.
        model.lm_head.weight = torch.nn.Parameter(0.1 * torch.randn_like(model.shared.weight))
    for name, matrix in stirred(model).named_parameters():
        if name.endswith(".q.weight"):  # T5 has the scale of its scores in here.
            matrix.data /= math.sqrt(config["d_kv"])
    model.save_pretrained(desk.folder / "base")
    return model


def load_model(folder):
    model, report = transformers.T5ForConditionalGeneration.from_pretrained(
        folder, attn_implementation="eager", output_loading_info=True
    )
    assert not any(report.values())
    return model


def two_pairs(desk, config, length):
    """The second is padded, and the targets are shorter than the plan's."""
    torch.manual_seed(1)
    sources = torch.randint(4, 331, (2, length))
    labels = torch.randint(4, 331, (2, config.get("target_len", length)))
    sources[1, length // 3 :] = config.get("pad_token_id", 0)
    labels[1, 9:] = labels[0, -2:] = -100
    pairs = {"input_ids": sources, "labels": labels[:, :-2].contiguous()}
    safetensors.save_file(pairs, desk.folder / "pairs.safetensors")
    return sources, labels


def pair_loss(model, sources, labels):
    """The logits, and the mean of the losses that transformers gives each pair by itself."""
    mask = sources != model.config.pad_token_id
    outputs = [
        model(input_ids=source[None], attention_mask=seen[None], labels=label[None])
        for source, seen, label in zip(sources, mask, labels, strict=True)
    ]
    return torch.cat([o.logits for o in outputs]), sum(o.loss for o in outputs) / len(outputs)


@pytest.mark.parametrize(
    ("config", "length", "is_typed"),
    [
        (T5, 300, True),
        (FLAN, 40, True),
        (FLAN | {"feed_forward_proj": "gated-silu", "target_len": 270}, 50, False),
    ],
)
def test_logits_loss_and_gradients_equal_transformers(desk, config, length, is_typed):
    model = saved_model(desk, config)
    if is_typed:
        desk.write("base/config.json", config | {"dropout_rate": 0.0})
    sources, labels = two_pairs(desk, config, length)
    plan_for(desk, f"--seq {length}", "--micro-batch 2")
    run = desk.json(f"run plan.json {PAIRS} --steps 1 --lr 0 --clip 0")

    logits, loss = pair_loss(model, sources, labels)
    assert close(safetensors.load_file(desk.folder / "batch.safetensors")["prediction"], logits)
    assert losses(run) == [pytest.approx(loss.item(), rel=1e-5)]
    result = load_model(desk.folder / "plan-run/model")
    assert torch.equal(pair_loss(result, sources, labels)[0], logits)
    loss.backward()
    assert_same_gradients(saved_gradients(desk), gradients_as_stored(desk, model))


def test_peft_loads_the_adapter_and_continues_with_the_same_gradient(desk):
    model = saved_model(desk, FLAN)
    sources, labels = two_pairs(desk, FLAN, 40)
    plan_for(desk, "--seq 40", "--micro-batch 2 --lora 4")
    training = f"run plan.json {PAIRS} --lr 1e-2 --warmup 0"
    desk.json(f"{training} --steps 3")

    plain = pair_loss(model, sources, labels)[0]
    adapted = needs("peft").PeftModel.from_pretrained(
        model, desk.folder / "plan-run/model", is_trainable=True
    )
    assert type(adapted).__name__ == "PeftModelForSeq2SeqLM"
    logits, loss = pair_loss(adapted, sources, labels)
    assert not close(plain, logits, 0.05)
    assert close(safetensors.load_file(desk.folder / "batch.safetensors")["prediction"], logits)
    loss.backward()
    norm = math.hypot(*(p.grad.norm() for p in adapted.parameters() if p.requires_grad))
    (step,) = desk.json(f"{training} --steps 4")["steps"]
    assert step["gradient_norm"] == pytest.approx(norm, rel=1e-4)


def test_in_one_long_text_each_target_continues_its_source(desk):
    desk.simulate(FLAN, "--micro-batch 2")
    text = torch.arange(4, 4 + 2 * 69)
    numpy.save(desk.folder / "text.npy", text.numpy())
    desk.json(
        "run plan.json --data text.npy --eval-data text.npy --eval-samples 2 --steps 0 "
        "--save-batch batch.safetensors"
    )
    batch = safetensors.load_file(desk.folder / "batch.safetensors")
    assert torch.equal(torch.cat([batch["source"], batch["labels"]], 1), text.view(2, 69))
    assert batch["tokens"].tolist() == [[3, *row[:-1]] for row in batch["labels"].tolist()]


def test_bad_pairs_are_refused(desk):
    desk.simulate(FLAN, "--pp 1", ranks=1)
    good = torch.full((8, 20), 7)

    def with_row(tokens):
        rows = good.clone()
        rows[5, : len(tokens)] = torch.tensor(tokens)
        return rows

    for labels, message in [
        (good.float(), "'labels' is not a matrix of int64"),
        (good[:3], "8 sources and 3 targets"),
        (good.repeat(1, 2), "40 tokens a row, and the plan has room for 29"),
        (with_row([-100] * 20), "row 5 of labels: it is all padding"),
        (with_row([2]), "pad on the right"),
        (with_row([7, 331]), "331 is outside the model's vocabulary"),
    ]:
        pairs = {"input_ids": good, "labels": labels.clone()}
        safetensors.save_file(pairs, desk.folder / "pairs.safetensors")
        assert message in desk.refusal("run plan.json --data pairs.safetensors --no-save")


@pytest.mark.skipif(ON_GPU, reason="it downloads the model")
@pytest.mark.parametrize("name", ["google-t5/t5-small", "google/flan-t5-small"])
def test_a_published_model_equals_transformers(desk, name):
    folder = published_model(name)
    tokenise = transformers.AutoTokenizer.from_pretrained(folder)
    licence = " ".join((ROOT / "LICENSE").read_text().split())
    ids = tokenise(f"summarize: {licence}", max_length=140, truncation=True)["input_ids"]
    sources = torch.tensor([ids])
    labels = sources[:, 2:].clone()
    pairs = {"input_ids": sources, "labels": labels}
    safetensors.save_file(pairs, desk.folder / "pairs.safetensors")
    desk.json(
        f"simulate --model {folder} --seq 140 --weights fp32 --gpus {gpus(*[2048] * 3)} "
        "--split 4,10 --microbatches 1 --lora 4 -o plan.json"
    )
    process = desk.call(f"run plan.json {PAIRS} --steps 0")
    assert "no place for" not in process.err

    logits, _ = pair_loss(load_model(folder), sources, labels)
    ours = safetensors.load_file(desk.folder / "batch.safetensors")["prediction"]
    assert close(ours[:, :138], logits)
