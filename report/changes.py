"""The words for what differs between two cells. They claim only what the study checked."""

from typing import Any

from .outline import Outline

SEED, BRIDGE = "only another sampling seed", "a bridge's change"


def speaker_words(outline: Outline) -> tuple[str, str]:
    """What an identity changes, as "another ..." and as "the ...". Only a model judge checks who speaks."""
    if not outline.has_turns:
        return "another identity label", "the identity label"
    if outline.study.get("judge", {}).get("backend", "rules") == "rules":
        return "another name in the prompt", "the name"
    return "another speaker", "the speaker"


def change_of(pair: dict[str, Any], outline: Outline) -> str:
    """For a row with `pair_class`, `source_is_user` and `target_is_user`."""
    if pair["source_is_user"] != pair["target_is_user"]:
        return "the user's turn as the answer"
    another = speaker_words(outline)[0]
    return {
        "identity": another,
        "framing": "another framing",
        "user_framing": "another framing",
        "crossed": f"{another} plus another framing",
        "provenance": "another writer of the user's turn",
        "cross_model": "another model",
        "replicate": SEED,
        "bridge": BRIDGE,
    }[pair["pair_class"]]
