"""Model families, thread counts and a pretended memory limit, for the tests of batched work."""

from contextlib import contextmanager

import torch

FAMILIES = {
    "llama": {},
    "mistral": {"sliding_window": 8},
    "qwen2": {},
    "qwen3": {"use_sliding_window": True, "sliding_window": 8, "max_window_layers": 1},
    "gemma2": {"sliding_window": 8},
    "gemma3_text": {"sliding_window": 8, "layer_types": ["sliding_attention", *["full_attention"] * 2]},
}


@contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
        assert torch.get_num_threads() == count
    finally:
        torch.set_num_threads(before)


def tokens_seen(module):
    """A list that gets the number of tokens in each call of the module."""
    seen = []
    module.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].shape[:2].numel()))
    return seen


def limit_memory(model, tokens):
    """Makes a larger forward pass fail midway as on a full GPU. Gives a list of the refused sizes."""
    refused = []

    def check(_, inputs):
        if (size := inputs[0].shape[:2].numel()) > tokens:
            refused.append(size)
            raise torch.OutOfMemoryError("CUDA out of memory.")

    model.model.layers[1].input_layernorm.register_forward_pre_hook(check)
    return refused
