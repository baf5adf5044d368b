"""Where slots fall in any Unicode, also with a tokenizer that normalises as Qwen's does."""

import unicodedata
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import normalizers

from speaker_lattice.study.study import Study
from speaker_lattice.text.encoder import Encoder
from speaker_lattice.text.layout import build_layout
from speaker_lattice.text.render import Renderer
from support.tiny import tiny_tokenizer

# Combining marks, joiners, direction marks, odd spaces and line ends, and the marks that probe a template.
awkward = st.sampled_from(
    'e\u0301\u0338\u200d\u202e\ufeff\ufffd\x00\x85\xa0\u2028\r\n ":\ue000\ue001👩🏽ᄒ\u1161'
)
turns = st.text(awkward | st.characters(codec="utf-8"), min_size=1, max_size=8).map(str.strip).filter(bool)


def composed(text):
    return unicodedata.normalize("NFC", text)


@cache
def renderer_for(condition, normalises):
    tokenizer = tiny_tokenizer()
    if normalises:
        tokenizer.backend_tokenizer.normalizer = normalizers.NFC()
    return Renderer(Encoder(tokenizer), build_layout(Study(name="test").condition(condition), tokenizer))


@pytest.mark.parametrize("normalises", [False, True])
@settings(derandomize=True, max_examples=120, deadline=None, database=None)
@given(
    condition=st.sampled_from(["assistant_chat", "wren_plain", "dana_story"]), texts=st.tuples(*[turns] * 4)
)
def test_each_slot_holds_its_own_text_and_none_that_follows(normalises, condition, texts):
    renderer, (u1, a1, u2, turn) = renderer_for(condition, normalises), texts
    render = renderer.with_turn(renderer.prompt([u1, a1, u2]), turn)
    before, slots = renderer.layout.before, render.slots

    def spelt(slot, start=None):
        return composed(renderer.encoder.decode(render.token_ids[slice(start, slots[slot][1])]))

    assert render.status == "ok"
    assert all(0 <= start < stop <= len(render.token_ids) for start, stop in slots.values())
    assert before[0].startswith(spelt("first_context"))
    assert composed(u1) in spelt("first_turn_mean", slots["first_turn_mean"][0])
    assert composed(before[0] + u1 + before[1] + a1 + before[2]).startswith(spelt("prefix"))
    assert spelt("prefix").startswith(composed(before[0] + u1 + before[1] + a1))
    assert spelt("turn_mean", slots["turn_mean"][0]).removeprefix(" ") == composed(turn)
    assert slots["context"][1] <= slots["straddle"][0] <= slots["turn_end"][0] < slots["after_turn"][0]
