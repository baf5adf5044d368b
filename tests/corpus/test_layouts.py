import json

import pytest

from speaker_lattice.text.corpus import inspect_corpus
from support.corpus_files import TURNS, chat, draw, messages, statuses_in, turns_in, write_rows
from support.shared import SHARED, needs_shared


def tree(u1, a1, u2):
    dead_end = {"role": "assistant", "text": "No follow-up here.", "replies": []}
    follow_ups = [{"role": "prompter", "text": text} for text in (u2, "A later branch")]
    reply = {"role": "assistant", "text": a1, "replies": follow_ups}
    return [{"message_tree_id": u1, "prompt": {"role": "prompter", "text": u1, "replies": [dead_end, reply]}}]


def flat(u1, a1, u2):
    return [
        {"message_id": u2, "parent_id": a1, "role": "prompter", "text": u2},
        {"message_id": u1, "parent_id": None, "role": "prompter", "text": u1, "lang": "en"},
        {"message_id": a1, "parent_id": u1, "role": "assistant", "text": a1},
    ]


LAYOUTS = {
    "messages": lambda *turns: [chat(turns)],
    "messages as a string": lambda *turns: [{"messages": json.dumps(messages(*turns))}],
    "parts": lambda *turns: [chat([[{"type": "text", "text": turn}] for turn in turns])],
    "lmsys": lambda *turns: [{"conversation": messages(*turns), "language": "English"}],
    "sharegpt": lambda *turns: [
        {
            "conversations": [
                {"from": r, "value": t} for r, t in zip(("human", "gpt", "human"), turns, strict=True)
            ]
        }
    ],
    "transcript": lambda u1, a1, u2: [
        {"chosen": f"\n\nHuman: {u1}\n\nAssistant: {a1}\n\nHuman: {u2}\n\nAssistant: Later.", "rejected": ""}
    ],
    "alpaca": lambda u1, a1, u2: [
        {"instruction": u2, "input": "", "output": "Later.", "history": [[u1, a1]]}
    ],
    "columns": lambda u1, a1, u2: [{"u1": u1, "a1": a1, "u2": u2}],
    "tree": tree,
    "flat tree": flat,
}


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".jsonl.gz", ".json.gz", ".parquet"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_in_every_format(tmp_path, layout, suffix):
    source = write_rows(tmp_path / f"c{suffix}", [row for turns in TURNS for row in LAYOUTS[layout](*turns)])
    assert turns_in(source) == TURNS
    assert statuses_in(source) == ["kept"] * 3


@needs_shared
@pytest.mark.parametrize(
    ("name", "complete", "total"),
    [
        ("openai_messages.jsonl", 30, 30),
        ("openai_content_parts.jsonl", 30, 30),
        ("sharegpt.json", 30, 30),
        ("lmsys_conversation.jsonl", 30, 30),
        ("hh_transcripts.jsonl", 53, 72),
        ("oasst_trees.jsonl", 9, 10),
        ("oasst_flat_messages.jsonl", 4, 6),
        ("alpaca_history_zh.json", 16, 30),
    ],
)
def test_real_files_give_their_known_counts(name, complete, total):
    turns = turns_in(str(SHARED / "formats" / name))
    assert (sum(map(all, turns)), len(turns)) == (complete, total)


@needs_shared
def test_real_conversations_are_the_same_in_four_layouts():
    names = [
        "openai_messages.jsonl",
        "openai_content_parts.jsonl",
        "sharegpt.json",
        "lmsys_conversation.jsonl",
    ]
    assert len({tuple(turns_in(str(SHARED / "formats" / name))) for name in names}) == 1


def with_roles(*roles):
    return {"messages": messages(*(f"turn {n}" for n in range(len(roles))), roles=roles)}


@pytest.mark.parametrize(
    ("row", "status"),
    [
        (with_roles("system", "developer", "user", "assistant", "user", "tool"), "kept"),
        (with_roles(" USER", "Assistant:", "ｕｓｅｒ"), "kept"),
        (with_roles("user", "user", "assistant", "user"), "not_user_assistant_user"),
        (with_roles("user", "assistant", "tool", "assistant", "user"), "not_user_assistant_user"),
        (with_roles("assistant", "user", "assistant", "user"), "not_user_assistant_user"),
        (with_roles("user", "assistant"), "not_user_assistant_user"),
        (with_roles(), "not_user_assistant_user"),
        (with_roles("customer", "agent", "customer"), "unreadable"),
        (chat(["a", None, "c"]), "blank_turn"),
        (chat(["a", "b", " \n\u3000"]), "blank_turn"),
        (chat(["What is 6 x 7?", 42, "Sure?"]), "kept"),
        (chat([[{"type": "text", "text": "This?"}, {"type": "image_url"}], "b", "c"]), "non_text_turn"),
        (chat("abc", language="German"), "other_language"),
        (chat("abc", lang="en-GB"), "kept"),
        (chat("abc", toxic=True), "moderation_flagged"),
        (chat("abc", toxic="False"), "kept"),
        (chat("abc", openai_moderation=[{"flagged": False}, {"flagged": True}]), "moderation_flagged"),
        (chat(TURNS[0]), "exact_duplicate"),
        (chat([turn.upper() for turn in TURNS[0]]), "near_duplicate"),
    ],
)
def test_status(tmp_path, row, status):
    assert statuses_in(write_rows(tmp_path / "c.jsonl", [chat(TURNS[0]), row])) == ["kept", status]


def test_the_language_can_be_another_or_any(tmp_path):
    source = write_rows(tmp_path / "c.jsonl", [chat("abc", lang="de"), chat("def", language="English")])
    assert statuses_in(source, language="German") == ["kept", "other_language"]
    assert statuses_in(source, language=None) == ["kept", "kept"]


def test_no_turn_stands_in_for_a_missing_one(tmp_path):
    [row] = inspect_corpus(write_rows(tmp_path / "c.jsonl", [with_roles("user", "user", "assistant")]))
    assert (row.u1, row.a1, row.u2) == ("turn 0", None, None)


def test_messages_cut_off_from_their_tree_are_reported(tmp_path):
    loop = {"message_id": "x", "parent_id": "x", "role": "prompter", "text": "Round"}
    sample = draw(write_rows(tmp_path / "c.jsonl", [*flat(*TURNS[0]), loop]))
    assert sample.counts == {("c", "kept"): 1, ("c", "unreadable"): 1}
    assert "line 4: its `parent_id`" in sample.problems[0]
