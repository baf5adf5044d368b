import random
from fractions import Fraction

import pytest

from speaker_lattice.text.corpus.near_duplicates import NearDuplicates


def grams(text):
    return {text.lower()[start : start + 5] for start in range(len(text) - 4)}


def admitted_by_comparing_every_pair(texts):
    admitted, verdicts = [], []
    for new in map(grams, texts):
        verdicts.append(all(Fraction(len(new & old), len(new | old)) < Fraction(4, 5) for old in admitted))
        if verdicts[-1]:
            admitted.append(new)
    return verdicts


@pytest.mark.parametrize("seed", range(4))
def test_agrees_with_comparing_every_pair(seed):
    rng = random.Random(seed)
    texts = []
    for length in (8, 20, 60, 200, 900):
        original = rng.choices("abcdeFGH é🦜", k=length)
        for _ in range(30):
            # Cuts and edits that leave the similarity on both sides of the threshold.
            edited = original[: int(length * rng.uniform(0.7, 1))]
            for _ in range(int(length * rng.uniform(0, 0.02))):
                edited[rng.randrange(len(edited))] = "z"
            texts.append("".join(edited))
    rng.shuffle(texts)
    expected = admitted_by_comparing_every_pair(texts)
    assert 20 < sum(expected) < len(texts) - 20
    assert list(map(NearDuplicates().admit, texts)) == expected


def text_with_grams(count):
    return "".join(chr(0x4E00 + offset) for offset in range(count + 4))


@pytest.mark.parametrize("order", [1, -1])
def test_the_threshold_itself_counts_at_every_size(order):
    for fifth in range(1, 120):
        whole = text_with_grams(5 * fifth)
        for shared, expected in ((4 * fifth, [True, False]), (4 * fifth - 1, [True, True])):
            assert list(map(NearDuplicates().admit, [whole, text_with_grams(shared)][::order])) == expected
