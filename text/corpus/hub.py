"""Data sets of Parquet shards on the Hugging Face Hub."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from ...errors import LatticeError

HUB_PREFIX = "hf:"

_SOURCE = re.compile(r"hf:(?P<name>[\w.-]+/[\w.-]+)(@(?P<revision>\S+))?")
_COMMIT = re.compile(r"[0-9a-f]{40}")
_TRAIN_SPLIT = re.compile(r"(^|[/_.-])train([/_.-]|$)")
_TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class HubDataset:
    name: str
    revision: str | None

    @classmethod
    def parse(cls, source: str) -> Self:
        if not (match := _SOURCE.fullmatch(source)):
            raise LatticeError(
                f"{source}: not a Hub data set. Write hf:owner/name or hf:owner/name@revision."
            )
        return cls(match["name"], match["revision"])

    def __str__(self) -> str:
        return f"{HUB_PREFIX}{self.name}" + (f"@{self.revision}" if self.revision else "")

    def pinned(self) -> Self:
        """At a commit. One that is pinned already needs no network, so a finished study reruns offline."""
        if self.revision and _COMMIT.fullmatch(self.revision):
            return self
        from huggingface_hub import HfApi

        with self._explained_errors():
            api = HfApi()
            info = api.dataset_info(self.name, revision=self.revision, timeout=_TIMEOUT_SECONDS)
            # A gated set shows its description to anyone, and refuses only at the download.
            if info.gated:
                api.auth_check(self.name, repo_type="dataset")
        return replace(self, revision=info.sha)

    def download_shards(self) -> Iterator[Path]:
        """The Parquet files of the train split (all, if there is none), through the client's cache."""
        from huggingface_hub import HfApi

        api = HfApi()
        with self._explained_errors():
            files = api.list_repo_files(self.name, repo_type="dataset", revision=self.revision)
        shards = sorted(name for name in files if name.endswith(".parquet"))
        if not shards:
            raise LatticeError(f"{self}: holds no Parquet files. Download its data and name the local files.")
        for shard in [name for name in shards if _TRAIN_SPLIT.search(name)] or shards:
            with self._explained_errors():
                path = api.hf_hub_download(self.name, shard, repo_type="dataset", revision=self.revision)
            yield Path(path)

    @contextmanager
    def _explained_errors(self) -> Iterator[None]:
        from httpx2 import HTTPError
        from huggingface_hub import errors

        page = f"https://huggingface.co/datasets/{self.name}"
        try:
            yield
        except errors.GatedRepoError:
            raise LatticeError(
                f"{self}: this data set is gated. Accept its terms at {page}, "
                "then run `hf auth login` or set HF_TOKEN."
            ) from None
        except (errors.RepositoryNotFoundError, errors.HFValidationError):
            raise LatticeError(
                f"{self}: no such data set, or a private one. Check the name, "
                "then run `hf auth login` or set HF_TOKEN."
            ) from None
        except errors.RevisionNotFoundError:
            raise LatticeError(
                f"{self}: no such revision. Choose a branch, tag or commit of {page}."
            ) from None
        except (HTTPError, OSError, RuntimeError) as error:  # Xet storage fails with the last
            cause = (str(error).strip() or type(error).__name__).splitlines()[0]
            raise LatticeError(
                f"{self}: could not be fetched ({cause}). Check the network and the disk, then run again."
            ) from None
