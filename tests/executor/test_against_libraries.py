"""Outputs, gradients and updates against transformers, diffusers and PEFT."""

import copy
import math

import pytest
from harness import ON_GPU, ROOT, gpus, losses, needs, published_model
from models import LANGUAGE, WAN, WITHOUT_DROPOUT, sample_flags

torch = needs("torch")
numpy = needs("numpy")
transformers = needs("transformers")
peft = needs("peft")
safetensors = needs("safetensors.torch")
load_file = safetensors.load_file

LLAMA = {**LANGUAGE["llama"], "rope_scaling": None, "max_position_embeddings": 32}
VARIANTS = {
    **{name: config | WITHOUT_DROPOUT.get(name, {}) for name, config in LANGUAGE.items()},
    "linear": LLAMA | {"rope_scaling": {"type": "linear", "factor": 4.0}, "mlp_bias": True},
    "dynamic": LLAMA | {"rope_scaling": {"type": "dynamic", "factor": 4.0}, "hidden_act": "relu"},
    "yarn": LLAMA
    | {
        "rope_scaling": {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128},
        "max_position_embeddings": 512,
        "hidden_act": "quick_gelu",
    },
    "longrope": LANGUAGE["phi3"]
    | {
        "resid_pdrop": 0.0,
        "original_max_position_embeddings": 32,
        "rope_scaling": {
            "type": "longrope",
            "short_factor": [1.0] * 6,
            "long_factor": [1.0, 1.5, 2.0, 3.0, 5.0, 8.0],
        },
    },
    "opt_350m": LANGUAGE["opt"]
    | {"dropout": 0.0, "do_layer_norm_before": False, "word_embed_proj_dim": 32},
    "falcon_serial": LANGUAGE["falcon"]
    | {"multi_query": False, "parallel_attn": False, "bias": True},
    "neox_serial": LANGUAGE["gpt_neox"] | {"use_parallel_residual": False},
    "gpt2_scaled": LANGUAGE["gpt2"]
    | WITHOUT_DROPOUT["gpt2"]
    | {"scale_attn_by_inverse_layer_idx": True},
}


def stirred(model):
    """Fresh norms and biases are ones and zeros, which would hide a mistake in them."""
    torch.manual_seed(0)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.08 * torch.randn_like(parameter))
    return model.eval()


def language_model(config):
    torch.manual_seed(0)
    options = {key: value for key, value in copy.deepcopy(config).items() if key != "model_type"}
    return stirred(
        transformers.AutoModelForCausalLM.from_config(
            transformers.AutoConfig.for_model(config["model_type"], **options),
            attn_implementation="eager",
        )
    )


def load_language_model(folder):
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, attn_implementation="eager", output_loading_info=True
    )
    assert not any(report.values())
    return model


def close(ours, theirs, tolerance=2e-5):
    return (ours.float() - theirs).norm() <= tolerance * theirs.norm()


def token_loss(model, tokens, labels):
    logits = model(tokens).logits
    return logits, torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten())


def plan_for(desk, sample, flags=""):
    desk.json(
        f"simulate --model base {sample} --gpus {gpus(8192, 8192)} --split 3 --weights fp32 "
        f"--microbatches 1 -o plan.json {flags}"
    )


def one_sample(desk, tokens=40):
    """Trained on and held out alike, so that each step is known."""
    ids = numpy.random.default_rng(0).integers(0, 331, tokens + 1)
    ids[3:9] = [0, 1, 5, 0, 1, 5]  # The families' padding tokens.
    numpy.save(desk.folder / "one.npy", ids)
    ids = torch.tensor(ids)[None]
    return (
        "--data one.npy --eval-data one.npy --save-batch batch.safetensors",
        ids[:, :-1],
        ids[:, 1:],
    )


def saved_gradients(desk):
    """After one unclipped step, AdamW's first moment is a tenth of the gradient."""
    tensors = {}
    for file in (desk.folder / "plan-run/checkpoints/step-1").glob("*.safetensors"):
        tensors |= load_file(file)
    return {k.removesuffix(".exp_avg"): 10 * v for k, v in tensors.items() if k.endswith("avg")}


def gradients_as_stored(desk, model):
    """Saved by the library itself, so that its names and layouts are checked too."""
    for parameter in model.parameters():
        parameter.data = parameter.grad
    model.save_pretrained(desk.folder / "gradients")
    (file,) = (desk.folder / "gradients").glob("*.safetensors")
    return load_file(file)


def assert_same_gradients(ours, theirs):
    assert ours.keys() == theirs.keys()
    whole = math.hypot(*(tensor.norm() for tensor in theirs.values()))
    assert math.hypot(*((ours[k] - theirs[k]).norm() for k in ours)) <= 1e-5 * whole
    for name, gradient in theirs.items():
        assert (ours[name] - gradient).norm() <= 1e-4 * gradient.norm() + 1e-7 * whole, name


@pytest.mark.parametrize(
    ("variant", "length"), [*((name, 40) for name in VARIANTS), ("gemma2", 600), ("mistral", 300)]
)
def test_logits_loss_and_gradients_equal_transformers(desk, variant, length):
    model = language_model(VARIANTS[variant])
    model.save_pretrained(desk.folder / "base", max_shard_size="200KB")
    if variant in LANGUAGE:  # As typed, so that the family's defaults are checked too.
        desk.write("base/config.json", VARIANTS[variant])
    data, tokens, labels = one_sample(desk, length)
    plan_for(desk, f"--seq {length}")
    run = desk.json(f"run plan.json {data} --steps 1 --lr 0 --clip 0")

    logits, loss = token_loss(model, tokens, labels)
    assert close(load_file(desk.folder / "batch.safetensors")["prediction"], logits)
    assert losses(run) == [pytest.approx(loss.item(), rel=1e-5)]
    assert torch.equal(load_language_model(desk.folder / "plan-run/model")(tokens).logits, logits)
    loss.backward()
    assert_same_gradients(saved_gradients(desk), gradients_as_stored(desk, model))


def test_training_follows_torchs_adamw_with_warm_up_clipping_and_decay(desk):
    model = language_model(VARIANTS["qwen2"])
    model.save_pretrained(desk.folder / "base")
    data, tokens, labels = one_sample(desk)
    plan_for(desk, "--seq 40", "--microbatches 3")
    run = desk.json(
        f"run plan.json {data} --eval-samples 1 --steps 8 --lr 2e-3 --warmup 3 --cosine --clip 0.5 "
        "--weight-decay 2 --betas 0.8,0.95"
    )

    groups = [
        {"params": [p for p in model.parameters() if p.dim() > 1], "weight_decay": 2},
        {"params": [p for p in model.parameters() if p.dim() == 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.8, 0.95))
    for index, step in enumerate(run["steps"]):
        share = (index + 1) / 3 if index < 3 else (1 + math.cos(math.pi * (index - 3) / 5)) / 2
        for group in optimizer.param_groups:
            group["lr"] = 2e-3 * share
        _, loss = token_loss(model, tokens, labels)
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5).item()
        optimizer.step()
        optimizer.zero_grad()
        assert norm > 0.5
        assert (step["loss"], step["gradient_norm"]) == pytest.approx((loss.item(), norm), rel=1e-4)
    assert len(run["steps"]) == 8


@pytest.mark.parametrize(
    ("family", "targets"),
    [
        ("llama", ""),
        ("gpt2", ""),
        ("gpt_neox", ""),
        ("opt", "--lora-targets q,down"),
        ("mixtral", "--lora-targets v,gate,down"),
        ("qwen3_moe", "--lora-targets router,o"),
    ],
)
def test_peft_loads_the_adapter_and_continues_with_the_same_gradient(desk, family, targets):
    model = language_model(VARIANTS[family])
    model.save_pretrained(desk.folder / "base")
    data, tokens, labels = one_sample(desk)
    plan_for(desk, "--seq 40", f"--lora 4 {targets}")
    training = f"run plan.json {data} --lr 1e-2 --warmup 0 --lora-alpha 12"
    desk.json(f"{training} --steps 3")

    plain = model(tokens).logits
    adapted = peft.PeftModel.from_pretrained(
        model, desk.folder / "plan-run/model", is_trainable=True
    )
    logits, loss = token_loss(adapted, tokens, labels)
    assert not close(plain, logits, 0.05)
    assert close(load_file(desk.folder / "batch.safetensors")["prediction"], logits)
    loss.backward()
    norm = math.hypot(*(p.grad.norm() for p in adapted.parameters() if p.requires_grad))
    (step,) = desk.json(f"{training} --steps 4")["steps"]
    assert step["gradient_norm"] == pytest.approx(norm, rel=1e-4)


@pytest.mark.parametrize(
    ("flags", "tolerance"),
    [("--weights bf16", 0.03), ("--weights fp16", 0.004), ("--weights float8 --lora 4", 0.03)],
)
def test_narrow_types_stay_near_fp32(desk, flags, tolerance):
    model = language_model(VARIANTS["llama"] | {"intermediate_size": 600})
    model.save_pretrained(desk.folder / "base")
    data, tokens, labels = one_sample(desk, 300)
    plan_for(desk, "--seq 300", flags)
    run = desk.json(f"run plan.json {data} --steps 1 --lr 0")

    for name, matrix in model.named_parameters():
        if "float8" in flags and "proj" in name:
            scale = 2 ** math.ceil(math.log2(matrix.abs().max().item() / 448))
            matrix.data = (matrix.bfloat16() / scale).to(torch.float8_e4m3fn).float() * scale
    logits, loss = token_loss(model, tokens, labels)
    assert close(load_file(desk.folder / "batch.safetensors")["prediction"], logits, tolerance)
    if "lora" not in flags:
        loss.backward()
        norm = math.hypot(*(p.grad.norm() for p in model.parameters()))
        assert run["steps"][0]["gradient_norm"] == pytest.approx(norm, rel=tolerance)


@pytest.mark.parametrize("rate", ["resid_pdrop", "attn_pdrop", "embd_pdrop"])
def test_dropout_drops_as_much_as_transformers_and_its_gradient_is_the_slope(desk, rate):
    model = language_model(VARIANTS["gpt2"] | {rate: 0.4})
    data, tokens, labels = one_sample(desk)
    optimizer = torch.optim.Adam(model.parameters(), 2e-3)
    for _ in range(15):  # Until the loss depends on what is dropped.
        optimizer.zero_grad()
        token_loss(model, tokens, labels)[1].backward()
        optimizer.step()
    model.save_pretrained(desk.folder / "base")
    plan_for(desk, "--seq 40", "--recompute full")
    frozen = f"run plan.json {data} --lr 0 --clip 0"

    ours = torch.tensor(losses(desk.json(f"{frozen} --steps 100 --no-save")))
    plain = token_loss(model, tokens, labels)[1].item()
    theirs = torch.tensor([token_loss(model.train(), tokens, labels)[1].item() for _ in range(100)])
    noise = 5 * math.sqrt(2 / 100) * theirs.std()
    assert abs(ours.mean() - theirs.mean()) < noise < abs(theirs.mean() - plain) / 2

    norm = desk.json(f"{frozen} --steps 1")["steps"][0]["gradient_norm"]
    weights = load_file(desk.folder / "base/model.safetensors")
    gradients = saved_gradients(desk)
    ends = []
    for step in (-1e-3, 1e-3):
        moved = {name: weights[name] + step / norm * gradients[name] for name in weights}
        safetensors.save_file(moved, desk.folder / "moved.safetensors")
        ends += losses(desk.json(f"{frozen} --steps 1 --no-save --init moved.safetensors"))
    assert (ends[1] - ends[0]) / 2e-3 == pytest.approx(norm, rel=2e-3)


def wan_model():
    options = {key: value for key, value in WAN.items() if key not in ("_class_name", "text_len")}
    return stirred(needs("diffusers").WanTransformer3DModel(**options))


def wan_output(model, batch):
    """diffusers' answer to a saved batch, in the same patches."""
    count = len(batch["latents"])
    latents = batch["latents"].view(count, 2, 4, 5, 16, 2, 2).permute(0, 4, 1, 2, 5, 3, 6)
    waves = batch["time_embedding_input"][:, 0].double()
    timestep = torch.atan2(waves[:, 31], waves[:, 15]) * 1e4 ** (15 / 16)
    latents = latents.reshape(count, 16, 2, 8, 10)
    video = model(latents, timestep.float(), batch["text_embedding_input"]).sample
    patches = video.view(count, 16, 2, 4, 2, 5, 2).permute(0, 2, 3, 5, 4, 6, 1)
    return patches.reshape(count, -1, 64), latents, timestep / 1000


@pytest.mark.parametrize("adapter", ["", "--lora 4"])
def test_wan_equals_diffusers(desk, adapter):
    model = wan_model()
    model.save_pretrained(desk.folder / "base/transformer")
    clips = {"latents": torch.randn(2, 16, 2, 8, 10), "text": torch.randn(2, 7, 40)}
    safetensors.save_file(clips, desk.folder / "clips.safetensors")
    plan_for(desk, sample_flags(WAN), f"--micro-batch 2 {adapter}")
    run = desk.json(
        "run plan.json --data clips.safetensors --eval-data clips.safetensors --steps 3 --lr 3e-3 "
        "--warmup 0 --save-batch batch.safetensors"
    )

    result = desk.folder / "plan-run/model"
    batch = load_file(desk.folder / "batch.safetensors")
    assert not close(batch["prediction"], wan_output(model, batch)[0], 0.01)
    if adapter:
        trained = peft.PeftModel.from_pretrained(model, result)
    else:
        trained = type(model).from_pretrained(result)
    prediction, noisy, level = wan_output(trained, batch)
    assert close(batch["prediction"], prediction, 1e-4)
    loss = torch.nn.functional.mse_loss(prediction, batch["target"]).item()
    assert run["evaluations"][-1]["loss"] == pytest.approx(loss, rel=1e-4)

    velocity = batch["target"].view(2, 2, 4, 5, 2, 2, 16).permute(0, 6, 1, 2, 4, 3, 5)
    clean = noisy - level.view(2, 1, 1, 1, 1) * velocity.reshape(noisy.shape)
    assert close(clean, clips["latents"], 1e-4)
    assert torch.equal(batch["text_embedding_input"][:, :7], clips["text"])


def test_wans_gradients_equal_diffusers(desk):
    model = wan_model()
    model.save_pretrained(desk.folder / "base")
    plan_for(desk, sample_flags(WAN), "--micro-batch 2")
    desk.json(
        "run plan.json --steps 1 --lr 0 --clip 0 --eval-samples 0 --save-batch batch.safetensors"
    )
    batch = load_file(desk.folder / "batch.safetensors")
    torch.nn.functional.mse_loss(wan_output(model, batch)[0], batch["target"]).backward()
    assert_same_gradients(saved_gradients(desk), gradients_as_stored(desk, model))


@pytest.mark.skipif(ON_GPU, reason="it downloads the model")
def test_gpt2_equals_transformers_and_trains_on_unequal_ranks(desk):
    folder = published_model("openai-community/gpt2")
    licence = (ROOT / "LICENSE").read_text()
    ids = transformers.AutoTokenizer.from_pretrained(folder)(" ".join(licence.split()))["input_ids"]
    ids = ids[: 8 * 64 + 1]
    numpy.array(ids, dtype="uint16").tofile(desk.folder / "text.bin")
    plan = desk.json(
        f"plan --model {folder} --seq 64 --weights fp32 --gpus {gpus(1100, 1900)} "
        "--global-batch 2 --tp 1 -o plan.json"
    )
    assert plan["layout"]["pp"] == 2
    assert plan["baselines"]["uniform"]["fits"] is False

    data = "--data text.bin --eval-data text.bin --eval-samples 4 --save-batch batch.safetensors"
    desk.json(f"run plan.json {data} --steps 0 --no-save")
    batch = load_file(desk.folder / "batch.safetensors")
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    assert close(batch["prediction"], model(batch["tokens"]).logits)

    run = desk.json(f"run plan.json {data} --steps 8 --warmup 2")
    text = torch.tensor(ids[: 4 * 64 + 1])
    trained = load_language_model(desk.folder / "plan-run/model")
    for evaluation, weights in zip(run["evaluations"], (model, trained), strict=True):
        _, loss = token_loss(weights, text[:-1].view(4, 64), text[1:].view(4, 64))
        assert evaluation["loss"] == pytest.approx(loss.item(), rel=1e-5)
    assert run["evaluations"][1]["loss"] < run["evaluations"][0]["loss"] - 0.5
    assert sum(losses(run)[4:]) < sum(losses(run)[:4]) - 1  # The second pass against the first.
