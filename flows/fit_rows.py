"""The rows that a study's fits can use: each cell's, and each subset's."""

from collections import defaultdict

from ..errors import LatticeError
from ..study.conditions import CellId
from ..study.study import Study
from ..study.subsets import CELL_COLUMNS, choose_rows, turn_columns_in
from ..study.units import CellRows, ChosenRows
from .ledger import Query
from .unit_keys import cell_rows

MAX_PARTS = 100


def read_cell_rows(sql: Query, *, with_lengths: bool) -> dict[CellId, CellRows]:
    if with_lengths and _is_imported(sql):
        raise LatticeError("fit.batteries: imported activations have no turn lengths, so take out deciles.")
    captured = sql(
        f"""select model, condition, seed, conversation_id, capture_key, cells.slots
            {", turn_tokens" * with_lengths}
        from row_keys join cells using (study, model, condition, seed)
        {"join renders on render_key = renders.key" * with_lengths}
        where study = $study and capture_key is not null"""
    ).partition_by("model", "condition", "seed", as_dict=True)
    groups = dict(
        sql("select conversation_id, group_id from conversation_groups where study = $study").rows()
    )
    return {
        CellId(*cell): cell_rows(rows, rows["slots"][0], groups) for cell, rows in sorted(captured.items())
    }


def read_subsets(sql: Query, study: Study) -> list[ChosenRows]:
    subsets = study.fit.subsets
    if not subsets:
        return []
    columns = turn_columns_in(*(text for s in subsets.values() for text in (s.where, s.split_by)))
    if columns and _is_imported(sql):
        raise LatticeError(
            f"fit.subsets: imported activations have no {columns[0]}; use {', '.join(CELL_COLUMNS)}."
        )
    source = "subset_columns where" if columns else "row_keys where capture_key is not null and"
    turns = sql(f"select {', '.join([*CELL_COLUMNS, *columns])} from {source} study = $study")
    chosen = []
    for name, subset in subsets.items():
        try:
            rows = choose_rows(turns, subset.where, subset.split_by)
        except ValueError as error:
            raise LatticeError(f"fit.subsets.{name}: {error}") from error
        parts: dict[str, dict[CellId, set[str]]] = defaultdict(lambda: defaultdict(set))
        for model, condition, seed, conversation, part in rows:
            parts[f"{name}={part}" if subset.split_by else name][CellId(model, condition, seed)].add(
                conversation
            )
        if len(parts) > MAX_PARTS:
            raise LatticeError(
                f"fit.subsets.{name}: split_by has {len(parts)} values; the limit is {MAX_PARTS}."
            )
        # A subset with no row still gets its units, which then say that they have too few.
        for label, ids in sorted((parts or {name: {}}).items()):
            chosen.append(ChosenRows(label, subset, {cell: frozenset(kept) for cell, kept in ids.items()}))
    return chosen


def _is_imported(sql: Query) -> bool:
    return sql("select sample_key is null from latest_runs where study = $study").item()
