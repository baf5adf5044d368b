"""Putting a damaged lake in order, so that a run computes exactly what was lost."""

from collections.abc import Sequence
from pathlib import Path

from ..sql.completeness import DETAILS, missing_rows, without_details
from ..sql.definitions import quoted
from ..sql.lake import Snapshot
from ..sql.rebuilding import drop_repeats, recover, refuse_paid_loss
from ..storage.catalogue import TABLES
from ..storage.damage import find_damage
from ..storage.folder import check_lake, is_lake
from ..storage.plan_tables import RUNS
from ..storage.versions import is_verified, set_verified
from ..storage.writer import Writer, open_writer
from .progress import say

_ENDED = "from runs where list_contains($states, state) and versions is not null order by started_at"
_SHORT_SAMPLES = """select sample_key from corpus_counts where status = 'kept' group by sample_key
    having sum(row_count) > (
        select count(*) from conversations as held
        where held.sample_key = corpus_counts.sample_key and status = 'kept'
    )"""
# A turn or verdict that is made again may differ, and then so do the keys of all that was built on it.
_STALE_PLANS = """select plan_id from planned_rows
    group by plan_id, model, condition, seed, conversation_id
    having bool_or(stage in ('first_reply', 'completion') and key not in (select key from completions))
            and bool_or(stage in ('judgement', 'render'))
        or bool_or(stage = 'judgement' and key not in (select key from judgements))
            and bool_or(stage = 'render')"""
_PLANNED_FROM_TURNS = ("arm_screens", "planned_units", "planned_rows")


def repair_if_damaged(root: Path) -> None:
    """What a run does first."""
    if is_lake(root) and (not is_verified(root) or find_damage(root)):
        with open_writer(root) as writer:
            recover_tables(writer)


def repair_lake(root: Path, *, accept_loss: bool) -> list[str]:
    """Also drops repeated keys. Gives a line for each study that must run again."""
    check_lake(root)
    with open_writer(root) as writer:
        recover_tables(writer, accept_loss=accept_loss)
        with Snapshot(root) as lake:
            repeated = lake.sql("select table_name, repeated_keys from key_counts where repeated_keys > 0")
        for name, count in repeated.iter_rows():
            aside = drop_repeats(writer, name)
            say(f"{name}: {count:,} repeated keys keep their first row; the others are in {aside}.")
        _prepare_reruns(writer)
    with Snapshot(root) as lake:
        damaged = lake.sql("select study, error from latest_runs where state = 'damaged' order by study")
    return [f"{study} is damaged. {error}" for study, error in damaged.iter_rows()]


def recover_tables(writer: Writer, *, accept_loss: bool = False) -> None:
    root = writer.root
    damages = find_damage(root, has_lock=True)
    if is_verified(root) and not damages:
        return
    for damage in damages * (not accept_loss):
        refuse_paid_loss(root, damage)
    set_verified(root, False)  # so that a repair which is cut off is taken up again
    for damage in damages:
        lost = recover(writer, damage)
        count = f" {lost:,} rows are lost." if lost else ""
        say(f"Rebuilt {damage.table} from the files on disk, as {damage.cause}.{count}")
    for name in TABLES:
        writer.record_version(name)
    _prepare_reruns(writer)
    set_verified(root, True)


def recheck_damaged_runs(writer: Writer) -> None:
    """After a run or a pull, which may have restored their rows."""
    _settle_states(writer, ["damaged"])


def _settle_states(writer: Writer, states: list[str]) -> None:
    """A finished run that lacks rows becomes damaged, and a damaged one that has them all, finished."""
    with Snapshot(writer.root) as lake:
        runs = lake.sql(_ENDED, {"states": states}).to_dicts()
    missing: dict[str, str | None] = {}
    for run in runs:
        if run["plan_id"] not in missing:
            with Snapshot(writer.root, run["run_id"]) as lake:
                missing[run["plan_id"]] = missing_rows(lake, run["study"])
        lost = missing[run["plan_id"]]
        if (state := "damaged" if lost else "finished") != run["state"]:
            error = lost and f"It has lost {lost}: run or pull the study again, which restores them."
            writer.replace_run(RUNS, run["run_id"], RUNS.from_rows([run | {"state": state, "error": error}]))


def _prepare_reruns(writer: Writer) -> None:
    _settle_states(writer, ["finished", "damaged"])
    # A run takes these rows to say that others are there.
    for details, tables in DETAILS.items():
        for fits in tables:
            _delete(writer, [fits], without_details(details, fits))
    _delete(writer, ["corpus_counts"], _SHORT_SAMPLES)
    _delete(writer, _PLANNED_FROM_TURNS, _STALE_PLANS)


def _delete(writer: Writer, tables: Sequence[str], query: str) -> None:
    """The rows that have one of the query's values in the column of its name."""
    with Snapshot(writer.root) as lake:
        values = lake.sql(query).to_series().drop_nulls().unique()
    for name in tables if len(values) else ():
        writer.delete(TABLES[name], f"`{values.name}` in ({', '.join(map(quoted, values))})")
