"""Related conversations, known before any vector is read. Each map takes an id to its group's least id."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping

# An opening that more of the sample shares is a template, which no fold could hold.
LARGEST_OPENING_SHARE = 1 / 3


def related_by_opening(openings: Mapping[str, str]) -> dict[str, str]:
    """Conversations with the same first message, whatever its letter case and spacing."""
    members = defaultdict(list)
    for conversation, text in openings.items():
        members[" ".join(text.casefold().split())].append(conversation)
    return _leaders(
        group for group in members.values() if len(group) <= LARGEST_OPENING_SHARE * len(openings)
    )


def related_by_label(labelled: Iterable[tuple[str, Hashable]]) -> dict[str, str]:
    """From pairs of a conversation and a label. A conversation with several labels joins their groups."""
    members, group_of = defaultdict(set), {}
    for conversation, label in labelled:
        members[label].add(conversation)
    for group in members.values():
        joined = group.union(*{id(held): held for name in group if (held := group_of.get(name))}.values())
        group_of |= dict.fromkeys(joined, joined)
    return _leaders({id(group): group for group in group_of.values()}.values())


def _leaders(groups: Iterable[Iterable[str]]) -> dict[str, str]:
    in_order = (sorted(group) for group in groups)
    return {conversation: group[0] for group in in_order if len(group) > 1 for conversation in group}
