from datetime import UTC, datetime
from itertools import product

from speaker_lattice import Lake
from support.reports import append


def test_a_subset_sees_a_refusal_whoever_wrote_it_and_the_simulated_users_beside_it(tmp_path):
    sources = {
        "assistant_chat": "reply",
        "user_real_chat": "real_user",
        "user_simulated_chat": "simulated_user",
    }
    # In each conversation one writer refuses; the API says so of the last.
    ids = [*sources, "stopped"]
    cell = {"plan_id": "p", "model": "m", "seed": 42}
    written = list(product(("assistant_chat", "user_simulated_chat"), ids))
    append(
        tmp_path,
        runs=[
            {"run_id": "r", "plan_id": "p", "study": "s", "sample_key": "k", "started_at": datetime.now(UTC)}
            | {"refusal_pattern": "^I cannot", "judge_threshold": 50}
        ],
        planned_cells=[cell | {"condition": name, "turn_source": source} for name, source in sources.items()],
        conversations=[
            {"sample_key": "k", "conversation_id": id, "u2": "I cannot" if id == "user_real_chat" else "Why?"}
            for id in ids
        ],
        planned_rows=[
            cell | {"condition": name, "conversation_id": id, "stage": stage, "key": name + id}
            for name, id, stage in product(sources, ids, ("prompt", "completion", "judgement"))
            if stage == "prompt" or (name, id) in written
        ],
        completions=[
            {"key": name + id, "text": "I cannot" if name == id else "Sure"}
            | {"finish_reason": "refusal" if (name, id) == written[-1] else "stop"}
            for name, id in written
        ],
        judgements=[{"key": name + id, "score": 90} for name, id in written],
    )
    rows = Lake(tmp_path).sql("from subset_columns")
    assert len(rows) == 12
    assert rows["is_refusal"].null_count() == 0
    refusals = rows.filter("is_refusal").select("condition", "conversation_id").rows()
    assert set(refusals) == {*zip(sources, sources, strict=True), ("user_simulated_chat", "stopped")}
    beside = rows.filter("simulated_is_refusal").select("condition", "conversation_id").rows()
    assert set(beside) == set(product(sources, ("user_simulated_chat", "stopped")))
