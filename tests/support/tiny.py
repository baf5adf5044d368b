"""Tiny random models and tokenizers, and studies that use them."""

import json
from functools import cache

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from speaker_lattice.study.files import BUNDLED

CORPUS = BUNDLED / "demo_conversations.jsonl"
CONTROL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<s>"]
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
VOCABULARY = 1000


def corpus_texts():
    rows = [json.loads(line) for line in CORPUS.read_text("utf-8").splitlines()]
    return [message["content"] for row in rows for message in row["messages"]]


@cache
def _trained_bytes():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=CONTROL_TOKENS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    # The quoted lines teach it `."`, the token that straddles a story turn's end.
    tokenizer.train_from_iterator(corpus_texts() + ['User: Assistant said, "Yes."'] * 50, trainer)
    return tokenizer.to_str()


def tiny_tokenizer(template=CHATML, adds_start=False, end="<|im_end|>"):
    backend = Tokenizer.from_str(_trained_bytes())
    if adds_start:
        start = [("<s>", CONTROL_TOKENS.index("<s>"))]
        backend.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=start)
    return PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", eos_token=end, chat_template=template
    )


def tiny_model(family="llama", seed=0, **changes):
    settings = {
        "vocab_size": VOCABULARY,
        "hidden_size": 16,
        "intermediate_size": 32,
        "num_hidden_layers": 3,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "head_dim": 8,
        "max_position_embeddings": 4096,
        "initializer_range": 0.2,
        "bos_token_id": 3,
        "eos_token_id": 0,
        "pad_token_id": None,
    }
    torch.manual_seed(seed)
    return AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **settings | changes)).eval()


def save_model_pair(folder):
    tiny_model(seed=1).save_pretrained(folder / "base")
    tiny_tokenizer(template=None, end="<|endoftext|>").save_pretrained(folder / "base")
    tiny_model(seed=2, eos_token_id=2).save_pretrained(folder / "instruct")
    tiny_tokenizer().save_pretrained(folder / "instruct")
    return folder


def write_study(path, models_folder, conditions=("assistant_chat", "wren_plain"), base=False, more=""):
    """A quick study of 24 conversations. No conditions means all 21; `more` is further TOML tables."""
    base_table = (
        f'[models.base]\nname = {json.dumps(str(models_folder / "base"))}\ntemplate_from = "instruct"'
    )
    path.write_text(
        f"""
device = "cpu"
conditions = {json.dumps(list(conditions))}
corpus = {{ files = ["bundled:{CORPUS.name}"], size = 24 }}
generation = {{ max_new_tokens = 6 }}
capture = {{ layers = [2] }}
fit = {{ null_draws = 2, bootstrap_draws = 50, min_rows = 10 }}
checks = {{ yield_floor = 0.5, pilot_rows = 8 }}
{base_table if base else ""}
[models.instruct]
name = {json.dumps(str(models_folder / "instruct"))}
{more}
""",
        "utf-8",
    )
    return path
