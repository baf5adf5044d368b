"""What a study has paid. Runs and their replies both record it, so either shows that the other is lost."""

from pathlib import Path

import duckdb

SPENDING_TABLES = ("runs", "api_replies", "api_batches", "hub_transfers")
_WITHOUT_RUN = """select distinct run_id, study
    from (select run_id, study from api_replies union all select run_id, study from api_batches)
    anti join runs using (run_id) where run_id is not null"""
# A pulled run was paid for elsewhere, and comes without its replies.
WITHOUT_REPLIES = """select run_id, study, cost_usd - coalesce(stored_usd, 0) as lost_usd
    from runs left join (select run_id, sum(cost_usd) as stored_usd from api_replies group by all)
        using (run_id)
    where lost_usd > 1e-6 and (stored_usd is not null or not exists (
        from hub_transfers as moved
        where direction = 'pull' and moved.study = runs.study and moved_at > runs.started_at
    ))"""
# Another size or corpus gives a study another label in the lake, but no other cap.
# Where the run's row is lost, the label's form has to tell the name.
LABELS = f"""select study from runs where json_extract_string(resolved_study, '$.name') = $name
    union select study from ({_WITHOUT_RUN}) where starts_with(study, $name)
        and regexp_full_match(substr(study, length($name) + 1), '(-n[0-9]+)?(-[0-9a-f]{{6,}})*')"""


def unmatched_spending(root: Path, tables: duckdb.DuckDBPyConnection) -> dict[str, str]:
    """Each such loss by a lasting name, with what to tell the user."""
    losses = {}
    for run, study in tables.sql(_WITHOUT_RUN).fetchall():
        losses[f"runs {run}"] = (
            f"The table runs has lost a run of {study!r} that made paid requests. Restore {root / 'runs'} "
            "from a copy. Or go on with `lattice repair --accept-loss`: the cap still counts them, but the "
            "run's Hub commits and addresses are forgotten, so answers may be paid for again."
        )
    for run, study, cost in tables.sql(WITHOUT_REPLIES).fetchall():
        losses[f"api_replies {run}"] = (
            f"The table api_replies has lost ${cost:,.2f} of the paid requests of {study!r}. Restore "
            f"{root / 'api_replies'} from a copy. Or go on with `lattice repair --accept-loss`: the answers "
            "that a study still needs are then paid for again."
        )
    return losses
