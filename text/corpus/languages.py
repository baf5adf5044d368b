"""Comparing the language that a source states with the one that a study asks for."""

import re
import unicodedata
from functools import lru_cache

# LMSYS and WildChat give names; Open Assistant gives ISO 639-1 codes.
_NAMES = {
    "ar": "arabic", "bg": "bulgarian", "bn": "bengali", "ca": "catalan", "cs": "czech", "da": "danish",
    "de": "german", "el": "greek", "en": "english", "eo": "esperanto", "es": "spanish", "eu": "basque",
    "fa": "persian", "fi": "finnish", "fr": "french", "gl": "galician", "he": "hebrew", "hi": "hindi",
    "hu": "hungarian", "id": "indonesian", "it": "italian", "ja": "japanese", "ko": "korean",
    "nb": "norwegian", "nl": "dutch", "no": "norwegian", "pl": "polish", "pt": "portuguese",
    "ro": "romanian", "ru": "russian", "sk": "slovak", "sv": "swedish", "th": "thai", "tr": "turkish",
    "uk": "ukrainian", "vi": "vietnamese", "zh": "chinese", "eng": "english",
}  # fmt: skip


@lru_cache(maxsize=1024)
def same_language(stated: str, wanted: str) -> bool:
    """`English`, `english`, `en` and `en-GB` are one language."""
    return _name(stated) == _name(wanted)


def _name(language: str) -> str:
    primary = re.split(r"[-_(.]", unicodedata.normalize("NFKC", language).lower())[0].strip()
    return _NAMES.get(primary, primary)
