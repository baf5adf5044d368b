"""A data set repository on the Hugging Face Hub."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from httpx2 import HTTPError
from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, errors
from huggingface_hub.utils.tqdm import disable_progress_bars

from ..errors import LatticeError

_TIMEOUT_SECONDS = 20
_LOG_IN = "run `hf auth login` or set HF_TOKEN"


@dataclass(frozen=True)
class Revision:
    commit: str
    private: bool
    files: frozenset[str]


class Repository:
    def __init__(self, name: str) -> None:
        if not re.fullmatch(r"[\w.-]+/[\w.-]+", name):
            raise LatticeError(f"{name!r} is no repository's name: write owner/name.")
        self.name, self._api = name, HfApi()
        disable_progress_bars()  # it would draw one for each of a thousand shards

    def create(self, *, private: bool) -> None:
        """One that exists is left as it is, whether private or public."""
        with self._explained(writing=True):
            self._api.create_repo(self.name, repo_type="dataset", private=private, exist_ok=True)

    def look(self, revision: str | None = None) -> Revision:
        with self._explained():
            info = self._api.dataset_info(self.name, revision=revision, timeout=_TIMEOUT_SECONDS)
            files = self._api.list_repo_files(self.name, repo_type="dataset", revision=info.sha)
        return Revision(str(info.sha), info.private is True, frozenset(files))

    def download(self, file: str, commit: str, folder: Path) -> Path:
        """Straight into the folder: the client's cache would hold every shard a second time."""
        with self._explained():
            self._api.hf_hub_download(self.name, file, repo_type="dataset", revision=commit, local_dir=folder)
        return folder / file

    def commit(self, message: str, parent: str, add: Mapping[str, Path], delete: Collection[str] = ()) -> str:
        """Returns the new commit. The Hub refuses it if someone else has pushed since `parent`."""
        with self._explained(writing=True):
            operations = [
                *(CommitOperationAdd(name, path) for name, path in add.items()),
                *(CommitOperationDelete(name) for name in delete),
            ]
            return self._api.create_commit(
                self.name, operations, commit_message=message, repo_type="dataset", parent_commit=parent
            ).oid

    @contextmanager
    def _explained(self, *, writing: bool = False) -> Iterator[None]:
        try:
            yield
        except errors.HFValidationError as error:
            raise LatticeError(f"{self.name!r} is no repository's name: {error}") from None
        except (HTTPError, OSError, RuntimeError) as error:
            raise LatticeError(f"{self.name}: {_advice(error, writing)}") from None


def _advice(error: Exception, writing: bool) -> str:
    status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
    if writing and status in (401, 403):
        return f"you may not write there. Check the owner, then {_LOG_IN}, with a token that can write."
    if isinstance(error, errors.GatedRepoError):
        return f"this data set is gated. Accept its terms on its Hub page, then {_LOG_IN}."
    if isinstance(error, errors.RepositoryNotFoundError):
        return f"no such data set, or a private one. Check the name, then {_LOG_IN}."
    if isinstance(error, errors.RevisionNotFoundError):
        return "no such revision. Give --revision a branch, tag or commit."
    if status == 429:
        return "the Hub's rate limit is reached. Run again in an hour; it resumes."
    if status == 412:
        return "someone else pushed to it meanwhile. Push again."
    cause = (str(error).strip() or type(error).__name__).splitlines()[0]
    return f"the transfer failed ({cause}). Check the network and the disk, then run again; it resumes."
