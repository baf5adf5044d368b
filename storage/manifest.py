"""A pushed study's list of files. It is the only thing that tells a pull what to fetch."""

import json
import re
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from ..errors import LatticeError
from .catalogue import TABLES
from .folder import FORMAT_VERSION

MANIFEST = "lattice.json"
SHARD = re.compile(r"[a-z_]+/(?P<checksum>[0-9a-f]{64})\.safetensors")
_TABLE = re.compile(r"tables/(?P<name>\w+)\.parquet")


def table_file(name: str) -> str:
    return f"tables/{name}.parquet"


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    study: str
    study_key: str
    with_text: bool
    files: dict[str, str]  # each one's SHA-256, by path

    @classmethod
    def read(cls, path: Path, origin: str) -> Self:
        """Refuses any path but a table's or a shard's, so none can lead out of the lake."""
        try:
            document = json.loads(path.read_bytes())
            if (version := document["format_version"]) > FORMAT_VERSION:
                raise LatticeError(
                    f"{origin} has format {version}, and this release reads up to format {FORMAT_VERSION}: "
                    "upgrade speaker-lattice."
                )
            manifest = cls.model_validate(document)
        except (ValidationError, ValueError, KeyError, TypeError) as error:
            raise LatticeError(
                f"{origin} has a damaged {MANIFEST}: use another revision or repository."
            ) from error
        for file, checksum in manifest.files.items():
            table, shard = _TABLE.fullmatch(file), SHARD.fullmatch(file)
            if table and table["name"] not in TABLES:
                raise LatticeError(
                    f"{origin} has the unknown table {table['name']}: upgrade speaker-lattice."
                )
            if not (table or (shard and shard["checksum"] == checksum)):
                raise LatticeError(f"{origin} lists {file!r}, which is no file of a lake: do not use it.")
        return manifest

    @property
    def tables(self) -> list[str]:
        return [match["name"] for file in self.files if (match := _TABLE.fullmatch(file))]

    @property
    def shards(self) -> list[str]:
        return [file for file in self.files if SHARD.fullmatch(file)]
