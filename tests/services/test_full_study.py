"""The bundled `full` study, with only its models, size, corpus and endpoints swapped."""


from speaker_lattice.study.files import load_study
from support.tiny import tiny_model, tiny_tokenizer

SIZE = 2


def save_deep_model(folder, seed, template):
    """Deep enough for layer 26, and quick to end a turn, since the study allows 1,024 tokens."""
    model = tiny_model(seed=seed, num_hidden_layers=26, eos_token_id=2)
    model.save_pretrained(folder)
    tiny_tokenizer(**template).save_pretrained(folder)
    return folder


def test_full_is_the_published_design():
    study = load_study("full")
    turns = [study.condition(cell.condition).identity.turn for cell in study.cells]
    measured = sum(turn in ("reply", "onpolicy_user") for turn in turns)
    assert (len(study.cells), study.corpus.size * measured * study.judge.draws) == (42, 342_000)
    assert (study.fitted_layers, study.fit.targets) == ([14, 18, 19, 26], ["turn_end", "turn_mean"])
