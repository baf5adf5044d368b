"""What `push` and `pull` have in common."""

from dataclasses import dataclass
from datetime import UTC, datetime

from ..sql.lake import Lake
from ..storage.hub_tables import HUB_TRANSFERS
from ..storage.writer import Writer


@dataclass(frozen=True)
class Transfer:
    direction: str
    repository: str
    revision: str
    study: str
    with_text: bool

    def record(self, writer: Writer) -> None:
        query = """from hub_transfers
            where direction = $direction and repository = $repository and revision = $revision"""
        if Lake(writer.root).sql(query, vars(self)).is_empty():
            writer.append(
                HUB_TRANSFERS, HUB_TRANSFERS.from_rows([vars(self) | {"moved_at": datetime.now(UTC)}])
            )
