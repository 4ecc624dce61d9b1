"""Measures what transformers and PEFT allocate, on fake CPU tensors made to behave as CUDA's do."""

import contextlib
import copy
import itertools
import weakref
from unittest import mock

import peft
import torch
import transformers
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten
torch.set_num_threads(1)


def flash_attention(module, query, key, value, attention_mask, scaling=None, **kwargs):
    """Keeps the CPU on its flash kernel, which saves what CUDA's does.

    FlashAttention applies dropout, windows and soft caps without a tensor, and reads shared key
    heads in place. Given any of them, the CPU would build scores, a mask or repeated keys.
    """
    output = torch.nn.functional.scaled_dot_product_attention(
        query, key, value, scale=scaling, is_causal=True, enable_gqa=True
    )
    return output.transpose(1, 2).contiguous(), None


transformers.AttentionInterface.register("cpu_kernel", flash_attention)


def cuda_dropout(x, p=0.5, training=True, inplace=False):
    """CUDA takes this path, with a mask of bytes. The CPU's mask has the type of the input."""
    return torch.native_dropout(x, p, True)[0] if training and p > 0 else x


def flash_backward_workspace(query, key):
    """What FlashAttention 2 allocates inside its backward, where no dispatch mode can see it."""
    row_sums = query.numel() // query.shape[-1] * 4
    expanded_keys = 2 * key.nbytes * query.shape[1] // key.shape[1]
    return query.numel() * 4 + row_sums + (expanded_keys if key.shape[1] < query.shape[1] else 0)


class LiveBytes(TorchDispatchMode):
    """Follows each storage that an operator creates until it is freed."""

    def __init__(self):
        super().__init__()
        self.live = 0
        self.peak = 0
        self._sizes = {}
        self._pending_sum = None

    def _free(self, key):
        self.live -= self._sizes.pop(key)

    def _track(self, storage):
        if id(storage) not in self._sizes:
            self._sizes[id(storage)] = storage.nbytes()
            self.live += storage.nbytes()
            weakref.finalize(storage, self._free, id(storage))

    def _reach(self, size):
        self.peak = max(self.peak, size)

    def _settle_sum(self):
        # Autograd adds a second gradient into the first if nothing else holds that, except under a
        # dispatch mode. A first term that died with the sum would have been overwritten.
        if self._pending_sum:
            first_term, size, live = self._pending_sum
            self._reach(live - size if first_term() is None else live)
            self._pending_sum = None

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        outputs = storages(result)
        if not outputs:
            return result
        self._settle_sum()
        inputs = {id(storage) for storage in storages((args, kwargs))}
        for storage in outputs:
            if id(storage) not in inputs:
                self._track(storage)

        in_backward = torch._C._current_graph_task_id() != -1 and not torch.is_grad_enabled()
        if operator is aten.add.Tensor and in_backward and not args[0]._is_view():
            self._pending_sum = (weakref.ref(args[0].untyped_storage()), result.nbytes, self.live)
        elif operator is aten._scaled_dot_product_flash_attention_for_cpu_backward.default:
            self._reach(self.live + flash_backward_workspace(args[1], args[2]))
        else:
            self._reach(self.live)
        return result


def storages(tree):
    return [leaf.untyped_storage() for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def build(config, rank=0, targets=None):
    """The model without memory for its weights, in bf16 and with bf16 adapters."""
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(
            transformers.AutoConfig.for_model(**copy.deepcopy(config)),
            dtype=torch.bfloat16,
            attn_implementation="cpu_kernel",
        )
        if rank:
            lora = peft.LoraConfig(
                r=rank, target_modules=targets, fan_in_fan_out=config["model_type"] == "gpt2"
            )
            model = peft.inject_adapter_in_model(lora, model)
            for parameter in model.parameters():  # PEFT widens adapters to fp32.
                parameter.data = parameter.data.bfloat16()
    return model.train()


def parameter_counts(model):
    """All parameters, and those that are trained."""
    parameters = list(model.parameters())
    return sum(p.numel() for p in parameters), sum(p.numel() for p in parameters if p.requires_grad)


@contextlib.contextmanager
def on_fake_cpu(model):
    """Moves the model off the meta device, which has no fused attention, and gives it gradients."""
    # OPT draws a number to decide whether to skip a block, and a fake number cannot be compared.
    with (
        FakeTensorMode(),
        mock.patch("torch.nn.functional.dropout", cuda_dropout),
        mock.patch("torch.rand", lambda *_: 1.0),
    ):
        moved = {}
        for module in model.modules():
            for name, old in module._parameters.items():
                if old is None:
                    continue
                if old not in moved:
                    new = torch.empty(old.shape, dtype=old.dtype)
                    moved[old] = torch.nn.Parameter(new, old.requires_grad)
                    moved[old].grad = torch.empty_like(new) if old.requires_grad else None
                module._parameters[name] = moved[old]
            for name, old in module._buffers.items():
                module._buffers[name] = torch.empty(old.shape, dtype=old.dtype)
        yield


def loss_of(model, batch, seq):
    tokens = torch.zeros(batch, seq, dtype=torch.long)
    return model(input_ids=tokens, labels=tokens, use_cache=False).loss


def saved_bytes(model, batch, seq):
    """For each block, the storages that autograd saves, without weights and the rotary tables."""
    blocks = [m for m in model.modules() if isinstance(m, transformers.GradientCheckpointingLayer)]
    saved = {block: {} for block in blocks}
    running = []
    with on_fake_cpu(model):
        shared = storages(list(model.parameters()))

        def enter(block, args, kwargs):
            shared.extend(storages(kwargs.get("position_embeddings")))
            running.append(block)

        def pack(tensor):
            if running:
                saved[running[0]][id(tensor.untyped_storage())] = tensor.untyped_storage()

        for block in blocks:
            block.register_forward_pre_hook(enter, with_kwargs=True)
            block.register_forward_hook(lambda *_: running.clear())
        with torch.autograd.graph.saved_tensors_hooks(pack, lambda _: None):
            loss_of(model, batch, seq)
    excluded = {id(storage) for storage in shared}
    return [
        sum(storage.nbytes() for key, storage in saved[block].items() if key not in excluded)
        for block in blocks
    ]


def peak_bytes(model, batch, seq, recompute):
    """The most that a forward and a backward hold above the weights and their gradients."""
    if recompute == "full":
        # The method has been renamed.
        enable = getattr(model, "activation_checkpointing_enable", None)
        (enable or model.gradient_checkpointing_enable)({"use_reentrant": False})
        # That also gives frozen embeddings a gradient, which only reentrant checkpoints need.
        model.disable_input_require_grads()
    with on_fake_cpu(model), LiveBytes() as tracker:
        loss_of(model, batch, seq).backward()
    return tracker.peak


def real_peaks(model, batch, seq):
    """The peak of a step on real tensors: by the tracker, and by the allocator without it."""
    model.float().to_empty(device="cpu")  # The CPU's bf16 products take scratch memory.
    for tensor in (*model.parameters(), *model.buffers()):
        tensor.data.fill_(0.01)
    with mock.patch("torch.nn.functional.dropout", cuda_dropout):
        loss_of(model, batch, seq).backward()  # Allocates the gradients.
        with LiveBytes() as tracker:
            loss_of(model, batch, seq).backward()
        with torch.profiler.profile(profile_memory=True) as profile:
            loss_of(model, batch, seq).backward()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    changes = [event.nbytes() for event in sorted(events, key=lambda e: e.start_ns())]
    return tracker.peak, max(itertools.accumulate(changes))
