"""Finding and reading a study file, and applying the command line's overrides."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ..errors import LatticeError
from .study import Study

BUNDLED = Path(__file__).parent / "bundled"
_BUNDLED_PREFIX = "bundled:"


def bundled_names() -> list[str]:
    return sorted(path.stem for path in BUNDLED.glob("*.toml"))


def find_study(name: str) -> Path:
    if Path(name).is_file():
        return Path(name)
    if name in bundled_names():
        return BUNDLED / f"{name}.toml"
    raise LatticeError(f"No study {name!r}: give a TOML file, or one of {', '.join(bundled_names())}.")


def load_study(
    name: str, *, corpus: Sequence[str] = (), size: int | None = None, overrides: Sequence[str] = ()
) -> Study:
    """Paths in the file are relative to the file; those on the command line, to the working folder."""
    path = find_study(name)
    try:
        document = {"name": path.stem} | tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise LatticeError(f"{path} is not valid UTF-8 TOML: {error}") from error
    document = _locate_paths(validate(document, str(path)), path.parent)
    if corpus:
        document["corpus"]["files"] = list(corpus)
    if size is not None:
        document["corpus"]["size"] = size
    document = _locate_paths(apply_overrides(document, overrides), Path.cwd())
    return validate(document, str(path))


def apply_overrides(document: dict[str, Any], overrides: Sequence[str]) -> Study:
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise LatticeError(f"--set {override}: write KEY=VALUE, such as fit.test_folds=1.")
        *parents, leaf = key.strip().split(".")
        table = document
        for parent in parents:
            table = table.setdefault(parent, {})
            if not isinstance(table, dict):
                raise LatticeError(f"--set {override}: {parent!r} is a value, not a table.")
        table[leaf] = _toml_value(text.strip(), override)
    return validate(document, "the command line")


def _toml_value(text: str, override: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError as error:
        if text.startswith(("[", "{", '"', "'")):
            raise LatticeError(
                f'--set {override}: not a TOML value. Quote it for the shell: --set \'KEY=["a", "b"]\'.'
            ) from error
        return text  # a shell strips the quotes from a bare string


def validate(document: dict[str, Any], origin: str) -> Study:
    try:
        return Study.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(str(part) for part in first["loc"])
        cause = first["msg"].removeprefix("Value error, ")
        if first["type"] not in ("value_error", "missing"):
            cause += f", not {first['input']!r:.60}"
        raise LatticeError(f"In {origin}: {key + ': ' if key else ''}{cause}") from error


def _locate_paths(study: Study, folder: Path) -> dict[str, Any]:
    document = study.model_dump(exclude_unset=True)
    document.setdefault("corpus", {})["files"] = [_locate_corpus(f, folder) for f in study.corpus.files]
    for model in document.get("models", {}).values():
        if (folder / Path(model["name"]).expanduser()).is_dir():
            model["name"] = str((folder / Path(model["name"]).expanduser()).resolve())
    return document


def _locate_corpus(source: str, folder: Path) -> str:
    if source.startswith("hf:"):
        return source
    if source.startswith(_BUNDLED_PREFIX):
        return str(BUNDLED / source.removeprefix(_BUNDLED_PREFIX))
    return str((folder / Path(source).expanduser()).absolute())
