"""Exact near-duplicate detection: Jaccard similarity of character 5-grams, at least 0.8.

For sets A and B, J >= 4/5 is the same as 9 |A ^ B| <= |A| + |B|. Each set is sketched as a bitmap in
which every gram flips one bit. Shared grams cancel, so two bitmaps differ in at most |A ^ B| bits: a
pair whose bitmaps differ too much cannot be near, whatever the hash. A narrow bitmap rules out unrelated
texts, a wide one those that share a template, and the few pairs left are compared as sets.
"""

import math

import numpy as np
from numpy.typing import NDArray

GRAM_LENGTH = 5

# Near sets differ in size by at most 5/4, so only neighbouring bands of sizes need searching.
_BAND_RATIO = 1.25
_NARROW_BITS_PER_GRAM = 0.6
_WIDE_TO_NARROW = 12

Bitmap = NDArray[np.uint64]


class NearDuplicates:
    """The texts admitted so far, no two of them near each other."""

    def __init__(self) -> None:
        self._bands: dict[int, _Band] = {}

    def admit(self, text: str) -> bool:
        """Adds the text and returns True, unless it is near one admitted before."""
        grams = _grams(text)
        hashes = np.fromiter(map(hash, grams), np.int64, len(grams)).view(np.uint64)
        for number in range(_band_number(len(grams) * 4 // 5), _band_number(len(grams) * 5 // 4) + 1):
            if number in self._bands and self._bands[number].holds_near(grams, hashes):
                return False
        number = _band_number(len(grams))
        if number not in self._bands:
            self._bands[number] = _Band(largest_size=_BAND_RATIO ** (number + 1))
        self._bands[number].add(text, hashes)
        return True


class _Band:
    """Texts with about the same number of grams, which share a width of bitmap."""

    def __init__(self, largest_size: float) -> None:
        self._words = math.ceil(largest_size * _NARROW_BITS_PER_GRAM / 64) + 1
        self._texts: list[str] = []
        self._sizes = np.zeros(1, np.int64)
        # One column a text: every search reads all of it, and sums fastest down columns.
        self._narrow = np.zeros((self._words, 1), np.uint64)
        self._wide = np.zeros((1, self._words * _WIDE_TO_NARROW), np.uint64)

    def add(self, text: str, hashes: NDArray[np.uint64]) -> None:
        count = len(self._texts)
        if count == len(self._sizes):
            self._sizes = np.pad(self._sizes, (0, count))
            self._narrow = np.pad(self._narrow, ((0, 0), (0, count)))
            self._wide = np.pad(self._wide, ((0, count), (0, 0)))
        self._narrow[:, count], self._wide[count] = self._bitmaps(hashes)
        self._sizes[count] = len(hashes)
        self._texts.append(text)

    def holds_near(self, grams: set[str], hashes: NDArray[np.uint64]) -> bool:
        count = len(self._texts)
        narrow, wide = self._bitmaps(hashes)
        allowed = (self._sizes[:count] + len(grams)) // 9
        differing = np.bitwise_count(self._narrow[:, :count] ^ narrow[:, None]).sum(axis=0, dtype=np.int32)
        candidates = np.flatnonzero(differing <= allowed)
        if not candidates.size:
            return False
        slack = allowed[candidates] - np.bitwise_count(self._wide[candidates] ^ wide).sum(
            axis=1, dtype=np.int32
        )
        likeliest_first = candidates[slack >= 0][np.argsort(-slack[slack >= 0])]
        return any(len(grams ^ _grams(self._texts[index])) <= allowed[index] for index in likeliest_first)

    def _bitmaps(self, hashes: NDArray[np.uint64]) -> tuple[Bitmap, Bitmap]:
        bits = self._words * _WIDE_TO_NARROW * 64
        flips = np.bincount((hashes % np.uint64(bits)).astype(np.intp), minlength=bits)
        wide = np.packbits(flips.astype(np.uint8) & 1).view(np.uint64)
        return np.bitwise_xor.reduce(wide.reshape(_WIDE_TO_NARROW, -1)), wide


def _grams(text: str) -> set[str]:
    lowered = text.lower()
    starts = range(max(len(lowered) - GRAM_LENGTH + 1, 1))
    return {lowered[start : start + GRAM_LENGTH] for start in starts}


def _band_number(size: int) -> int:
    return int(math.log(max(size, 1), _BAND_RATIO))
