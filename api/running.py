"""`sl.run`: what `lattice run` does."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import LatticeError
from ..storage.location import lake_path
from ..study.files import is_folder, load_study
from ..study.python_values import as_tables
from ..study.stages import STAGES
from .process import borrowed_process

if TYPE_CHECKING:
    from .result import Result

PathLike = str | os.PathLike[str]


def run(
    study: PathLike | Mapping[str, Any],
    lake: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    corpus: PathLike | Iterable[PathLike] = (),
    size: int | None = None,
    through: str | None = None,
) -> "Result":
    """Run a study, computing only what the lake lacks.

    Args:
        study: A bundled study's name, a TOML file, a dict with the same keys, or a folder of activations.
        lake: The lake's folder. By default $LATTICE_LAKE, or ./lake.
        settings: Keys to change, dotted or nested, such as {"capture.layers": [12]}.
        corpus: Use the conversations of this file, or of these.
        size: How many conversations to keep.
        through: Stop after this stage.
    """
    if not isinstance(study, str | os.PathLike | Mapping):
        raise LatticeError(f"study is a {type(study).__name__}: give a name, a path or a dict of keys.")
    if through not in (None, *STAGES):
        raise LatticeError(f"through: there is no stage {through!r}; choose from {', '.join(STAGES)}.")
    named = as_tables(study, "the study") if isinstance(study, Mapping) else _path(study)
    changes = as_tables({} if settings is None else settings, "settings")
    files = [corpus] if isinstance(corpus, str | os.PathLike) else list(corpus or ())
    if not all(isinstance(file, str | os.PathLike) for file in files):
        raise LatticeError(
            "corpus takes the names of files: save the conversations to one, such as a .jsonl."
        )
    given = as_tables({"corpus": files, "size": size}, "the arguments")

    # Mistakes are refused before Prefect starts.
    if isinstance(named, str) and is_folder(named):
        from ..storage.imported_study import study_of_folder

        if files or size is not None:
            raise LatticeError(f"{named} is a folder of activations, which takes no corpus or size.")
        study_of_folder(Path(named).resolve(), [changes])
    else:
        load_study(named, overrides=[changes], **given).check_runnable()
    return run_flow(lake, study=named, settings=changes, through=through, **given)


def run_flow(lake: PathLike | None, **parameters: Any) -> "Result":
    root = lake_path(lake)
    with borrowed_process():
        from ..flows.launch import launch
        from .result import Result

        try:
            finished = launch(root, **parameters)
        except LatticeError as error:
            for line in error.examples:
                error.add_note(f"  {line}")
            raise
    return Result.in_lake(root, finished.study, finished.run_id)


def _path(name: PathLike) -> str:
    return os.path.expanduser(name)  # noqa: PTH111 (Path's raises an error for an unknown user)
