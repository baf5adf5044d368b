"""Ids that are unique and the same on every run."""

from collections import Counter
from collections.abc import Iterable, Sequence


def unique_ids(own_ids: Sequence[str | None], digests: Sequence[bytes], order: Iterable[int]) -> list[str]:
    """Each row's own id where no other row has it; otherwise one made from the digest of its turns.

    Only rows alike in both id and turns are told apart by number, counting through `order`.
    """
    uses = Counter(own_ids)
    ids = [own if own is not None and uses[own] == 1 else "" for own in own_ids]
    taken: set[str] = set()
    copies: Counter[str] = Counter()
    for row in order:
        if ids[row]:
            continue
        own, digest = own_ids[row], digests[row].hex()
        candidate = stem = digest[:16] if own is None else f"{own}-{digest[:8]}"
        while candidate in taken or uses[candidate] == 1:
            copies[stem] += 1
            candidate = f"{stem}-{copies[stem] + 1}"
        taken.add(candidate)
        ids[row] = candidate
    return ids
