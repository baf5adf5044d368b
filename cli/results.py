"""A finished study's results, in the terminal."""

import polars as pl

from ..report.outline import read_outline
from ..report.same_map import HOW_TO_READ, QUERY, same_map
from ..report.source import Source
from ..sql.lake import Snapshot
from .output import print_frame, print_paragraph, visible

_HEADLINE = """select variant, model, layer, target_slot as target, basis, subset, arm,
        pair_class as change, pairs,
        format('{:.0f}', median_n) as n,
        format('{:.2f}', ceiling) || if(ceiling_may_be_zero, '?', '') as ceiling,
        format('{:.2f}', recovery_4)
            || coalesce(format(' [{:.2f}, {:.2f}]', recovery_4_low, recovery_4_high), '') as "rung 4",
        coalesce(format('{:.2f}', twin_recovery), '') as twin,
        format('{:.2f}', recovery_9)
            || coalesce(format(' [{:.2f}, {:.2f}]', recovery_9_low, recovery_9_high), '') as "rung 9",
        coalesce(format('{:.2f}', additive_9), '') as additive,
        coalesce(format('{:.2f}, {:.2f}', relative_4, relative_9), '') as relative
    from headline join fit_settings using (study, settings_id) where study = $study
    order by variant <> 'main', variant, subset <> 'all', subset, model, layer, target, basis, arm,
        list_position(['identity', 'framing', 'crossed'], change)"""

_STATUSES = """select variant, layer, target_slot as target, basis, subset,
        count(*) as "ladder units",
        count(*) filter (status = 'reconciled') as reconciled,
        count(*) filter (status = 'unreconciled') as unreconciled,
        count(*) filter (status = 'no_ceiling') as no_ceiling,
        count(*) filter (status = 'invalid_arm') as invalid_arm,
        count(*) filter (status = 'too_few_rows') as too_few_rows
    from pair_digest join fit_settings using (study, settings_id) where study = $study
    group by variant, layer, target_slot, basis, subset
    order by variant <> 'main', variant, subset <> 'all', subset, layer, target_slot, basis"""

_PROVENANCE = """select variant, model, layer, framing, arm, target_slot as target, basis,
        provenance || if(is_control, ' (control)', '') as turn, n,
        coalesce(format('{:.2f}', ceiling), status)
            || coalesce(format(' [{:.2f}, {:.2f}]', ceiling_low, ceiling_high), '') as ceiling,
        coalesce(format('{:.2f}', gap), '')
            || coalesce(format(' [{:.2f}, {:.2f}]', gap_low, gap_high), '') as "real minus it"
    from provenance join fit_settings using (study, settings_id) where study = $study and subset = 'all'
    order by variant, model, layer, framing, arm, target, basis,
        list_position(['real', 'simulated', 'onpolicy'], provenance), condition"""

# The view of any other battery is its digest.
_BATTERY_VIEWS = {"shift": "shift_control", "deciles": "length_deciles", "provenance": "provenance"}

_HOW_TO_READ = (
    "Each figure is the median share of the ceiling that a source's map recovers, with its 95% interval. "
    "Rung 4 refits only the means, and the twin is what one identical map would recover there. Rung 9 also "
    "learns a map on each side. Additive is identity + framing - 1, at rung 9."
)
_HOW_TO_READ_REPLICATES = (
    " A replicate changes only the generation seed, and relative is rungs 4 and 9 over the replicate's."
)


def show_results(lake: Snapshot, study: str) -> None:
    _show_same_map(Source(lake, study))
    views = _further_views(lake, study)
    if len(headline := lake.sql(_HEADLINE, {"study": study})):
        has_replicate = bool((headline["relative"] != "").any())
        _show_table(
            "Can the fitted map be reused? Transfer into assistant_chat",
            headline if has_replicate else headline.drop("relative"),
        )
        doubt = " A ? marks ceilings whose intervals do not all clear zero; a share of those has no interval."
        is_doubtful = headline["ceiling"].str.contains("?", literal=True).any()
        print_paragraph(_HOW_TO_READ + _HOW_TO_READ_REPLICATES * has_replicate + doubt * is_doubtful)
        print()
    if "provenance" in views and len(provenance := lake.sql(_PROVENANCE, {"study": study})):
        _show_table(
            "R² of the user's second turn, on the conversations shared with the real user's", provenance
        )
    elif headline.is_empty():
        print_paragraph(
            "No recovery: it needs the ladder battery, and a valid pair into assistant_chat from another "
            "non-user condition, with enough rows and a ceiling above zero."
        )
        print()
    if len(counts := lake.sql(_STATUSES, {"study": study})):
        print_frame(counts.drop(_uniform(counts, "layer", "target", "basis"), *_defaults(counts)))
    if views:
        print_paragraph(f"The other batteries are in the views {', '.join(views)}.")


def _show_same_map(source: Source) -> None:
    outline = read_outline(source)
    if not outline.arms:
        return
    reading = outline.readings[0]
    rows = reading.select(source.rows(QUERY))
    lead = same_map(rows, outline, outline.models[0], outline.arms[0])
    print_paragraph(f"Is it the same map? {lead.verdict}")
    print()
    if lead.pairs:
        print(visible(f"Agreement ({outline.scope(reading)})"))
        shown = [(pair.name, pair.change, pair.verdict, pair.agreement, pair.n) for pair in lead.pairs]
        print_frame(pl.DataFrame(shown, ["condition", "change", "verdict", "agreement", "n"], orient="row"))
        for pair in (pair for pair in lead.pairs if pair.remark):
            print_paragraph(f"{pair.name}: {pair.remark}", "  - ")
        print()
    print_paragraph(f"{lead.explanation} {HOW_TO_READ * bool(lead.pairs)}")
    for opening, *place in outline.others:
        if (other := same_map(rows, outline, *place)).pairs:
            print_paragraph(f"{opening}: {other.verdict}", "  - ")
    if lead.pairs and len(outline.readings) > 1:
        print_paragraph(
            "The report and the view agreement_digest have the other layers, targets and subsets."
        )
    print()


def _further_views(lake: Snapshot, study: str) -> list[str]:
    """Not chosen in SQL, since a query computes every view that it names."""
    units, cells, settings = (
        lake.sql(f"from {view} where study = $study", {"study": study})
        for view in ("units", "cells", "fit_settings")
    )
    batteries = set(units["battery"]) - {"cell", "ladder", "agreement"}
    on_subsets = set(units.filter(pl.col("subset") != "all")["battery"])
    has_rows = {
        "rule_outs": "provenance" in on_subsets,
        "subset_control": "ladder" in on_subsets,
        "bridges": cells["bridge"].is_not_null().any(),
        "first_turn_floor": any(cells["floor_readings"].to_list()),
        "leakage_control": settings["source_rows"].n_unique() > 1,
        "equal_rows_control": settings["rows"].n_unique() > 1,
    }
    digests = [_BATTERY_VIEWS.get(battery, f"{battery}_digest") for battery in batteries]
    return sorted([*digests, *filter(has_rows.get, has_rows)])


def _show_table(title: str, rows: pl.DataFrame) -> None:
    """What all rows share goes into the title."""
    rows = rows.with_columns(pl.col("layer").cast(pl.String).replace("-1", "not stated"))
    fixed = _uniform(rows, "model", "layer", "framing", "target", "basis")
    context = ", ".join(f"{name} {rows[name][0]}" for name in fixed)
    print(visible(f"{title} ({context})" if context else title))
    print_frame(rows.drop(*fixed, *_defaults(rows)))
    print()


def _defaults(rows: pl.DataFrame) -> list[str]:
    usual = {"variant": "main", "subset": "all"}
    return [name for name, value in usual.items() if name in rows and set(rows[name]) == {value}]


def _uniform(rows: pl.DataFrame, *columns: str) -> list[str]:
    return [name for name in columns if name in rows and rows[name].n_unique() == 1]
