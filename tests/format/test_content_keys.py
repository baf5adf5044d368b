"""Every stage's key, as it was released. A changed key makes users compute, and pay, again.

If a stage's results must change, raise its number in `storage/keys.py`, and only then its value here.
The keys of imported activations and `settings_id` are held by `test_released_lake.py`.
"""

import json
from pathlib import Path

import polars as pl
import pytest

from speaker_lattice.flows import keys
from speaker_lattice.hashing import digest
from speaker_lattice.models.chat import Prompt, Service
from speaker_lattice.models.checkpoint import load_encoder
from speaker_lattice.models.lineup import Lineup
from speaker_lattice.study.conditions import CellId
from speaker_lattice.study.files import load_study
from speaker_lattice.study.units import plan_units

PINNED = json.loads(Path(__file__).with_name("content_keys.json").read_bytes())
ROW = {
    "conversation_id": "c1",
    "u1": "Où est la gare ?",
    "a1": 'Left, then "right".',
    "u2": "Merci 🦜",
    "turn": "Any time.",
    "prompt_key": "p",
    "render_key": "r",
    "capture_key": "c",
}
EVERY_BATTERY = 'fit.batteries=["ladder", "cosine", "readout", "structure", "sweep"]'
CLAUDE = [
    'simulator={ backend = "claude", model = "claude-haiku-4-5-20251001" }',
    'judge={ backend = "claude", model = "claude-sonnet-4-6" }',
]


@pytest.fixture
def computed(released, monkeypatch):
    """A tokenizer is known here by its vocabulary, so that no library's way of saving one decides a key."""
    monkeypatch.setattr("speaker_lattice.text.encoder.digest", lambda spec: digest(spec["model"]["vocab"]))
    load_encoder.cache_clear()
    yield compute_keys(released)
    load_encoder.cache_clear()


def compute_keys(folder):
    def lineup_with(*overrides):
        return Lineup(load_study(str(folder / "local.toml"), overrides=["conditions=[]", *overrides]), "cpu")

    local, paid, served = lineup_with(), lineup_with(*CLAUDE), lineup_with("generation.backend=vllm")
    rows, cell = pl.DataFrame([ROW]), CellId("base", "wren_story", 42)
    simulated = CellId("base", "user_simulated_plain", 42)
    written = [cell for cell in local.study.cells if not cell.condition.startswith("user_real")]

    def in_every_cell(function, lineup, cells=written):
        return digest(sorted(key for cell in cells for key in function(lineup, cell, rows)))

    found = {
        "sample": keys.pin_inputs(local, local.study.corpus.files, {})[1],
        "prompts": in_every_cell(keys.prompt_keys, local, local.study.cells),
        "sampling seeds": in_every_cell(keys.sampling_seeds, local),
        "completions": in_every_cell(keys.completion_keys, local),
        "served completion": keys.completion_keys(served, cell, rows)[0],
        "simulated turn": keys.completion_keys(local, simulated, rows)[0],
        "paid simulated turn": keys.completion_keys(paid, simulated, rows)[0],
        "rule verdicts": in_every_cell(keys.verdict_keys, local),
        "paid verdicts": in_every_cell(keys.verdict_keys, paid),
        "paid draw": keys.draw_keys(Service("judge", paid.study.judge), Prompt("system", "message"), 2)[1],
        "render": keys.render_keys(rows)[0],
        "capture": keys.capture_keys(local, cell, rows)[0],
    }
    study = load_study("demo", overrides=[EVERY_BATTERY, 'fit.bases=["ambient", "reduced"]'])
    cells = {
        CellId("m", name, 42): keys.cell_rows(
            rows.with_columns(capture_key=pl.lit(name)), ["context", "turn_mean"]
        )
        for name in ("assistant_chat", "wren_chat")
    }
    for unit in plan_units(study, cells, [20]):
        if unit.target.condition == "assistant_chat":
            found[f"{unit.battery} unit, {unit.basis}"] = keys.unit_key(unit, cells)
    return found


def test_every_stage_has_its_released_key(computed):
    assert {name: computed.get(name) for name in PINNED} == PINNED
