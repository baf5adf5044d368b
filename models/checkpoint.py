"""Pinning a model to a revision, and loading its tokenizer and weights."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import GatedRepoError
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils.logging import disable_progress_bar

from ..errors import LatticeError
from ..hashing import digest, file_checksum
from ..study.model_settings import ModelSettings
from ..text.encoder import Encoder
from .capture import find_blocks

_resident: dict[tuple["Checkpoint", str], Any] = {}


@dataclass(frozen=True)
class Checkpoint:
    name: str
    revision: str  # a Hub commit, or a hash of a folder's files
    dtype: str
    layers: int
    max_tokens: int | None
    end_ids: tuple[int, ...]

    @property
    def fingerprint(self) -> str:
        """Leaves out the name, so that a moved folder keeps its results."""
        return digest(self.revision, self.dtype)


def resolve_device(requested: str) -> str:
    if requested == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if requested != "cpu" and (torch.device(requested).index or 0) >= torch.cuda.device_count():
        raise LatticeError(f'device: torch sees no {requested!r} here; set device = "cpu" or "auto".')
    return requested


def resolve_checkpoint(settings: ModelSettings, device: str) -> Checkpoint:
    """Reads the configuration only. No weights are loaded."""
    with _explained(settings.name):
        if (folder := Path(settings.name)).is_dir():
            files = sorted([folder / "config.json", *folder.glob("*.safetensors")])
            revision = digest([file_checksum(file) for file in files])
        else:
            revision = Path(
                hf_hub_download(settings.name, "config.json", revision=settings.revision)
            ).parent.name
        config = AutoConfig.from_pretrained(settings.name, revision=revision, trust_remote_code=False)
    text = config.get_text_config()
    ends = getattr(text, "eos_token_id", None)
    return Checkpoint(
        name=settings.name,
        revision=revision,
        dtype=settings.dtype if settings.dtype != "auto" else "float32" if device == "cpu" else "bfloat16",
        layers=text.num_hidden_layers,
        max_tokens=getattr(text, "max_position_embeddings", None),
        end_ids=() if ends is None else tuple(ends) if isinstance(ends, list) else (ends,),
    )


@cache
def load_tokenizer(checkpoint: Checkpoint) -> Any:
    with _explained(checkpoint.name):
        return AutoTokenizer.from_pretrained(
            checkpoint.name, revision=checkpoint.revision, trust_remote_code=False
        )


@cache
def load_encoder(checkpoint: Checkpoint) -> Encoder:
    return Encoder(load_tokenizer(checkpoint))


def stop_token_ids(checkpoint: Checkpoint) -> frozenset[int]:
    """Any control token ends a turn: a base model's end token and a borrowed template's alike."""
    return load_encoder(checkpoint).control_ids | {*checkpoint.end_ids}


def load_model(checkpoint: Checkpoint, device: str) -> Any:
    """One model stays loaded, until another is asked for or `unload_model` is called."""
    if (checkpoint, device) not in _resident:
        unload_model()
        if not sys.stderr.isatty():
            disable_progress_bar()
        with _explained(checkpoint.name):
            model: Any = AutoModelForCausalLM.from_pretrained(
                checkpoint.name,
                revision=checkpoint.revision,
                dtype=getattr(torch, checkpoint.dtype),
                use_safetensors=True,
                trust_remote_code=False,
            )
        find_blocks(model)  # refuse now, not after generation
        _resident[checkpoint, device] = model.to(device).eval()
    return _resident[checkpoint, device]


def unload_model() -> None:
    if _resident:
        _resident.clear()
        gc.collect()
        torch.cuda.empty_cache()


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except GatedRepoError as error:
        raise LatticeError(
            f"{name} is gated: ask for access on its Hub page, then `hf auth login`."
        ) from error
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise LatticeError(
            f"Cannot load the model {name}: check its name or folder, its revision and your network. "
            f"({cause})"
        ) from error
