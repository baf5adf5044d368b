"""What became of the conversations and their turns."""

from typing import Any

import altair as alt
import polars as pl

from .charts import mark, panels, tips
from .exhibit import Exhibit, Section
from .style import BLUE, INK, ORANGE, PALE_GREY, PURPLE, VERMILION, colours, in_order

_FATES = {
    "kept": BLUE,
    "rejected": ORANGE,
    "no_verdict": VERMILION,
    "set_aside": PURPLE,
    "pending": PALE_GREY,
}

# By hash, so that the choice is neither the writer's nor the same conversation in every cell.
SAMPLES = """select status = 'kept' as is_kept, status, cell, conversation_id, score, reason,
        u2[:400] || if(len(u2) > 400, ' …', '') as u2, turn[:600] || if(len(turn) > 600, ' …', '') as turn,
        turn_source = 'reply' as is_reply
    from turns
    where study = $study and turn is not null and status <> 'not_judged'
    qualify row_number() over (partition by is_kept, cell order by md5(cell || conversation_id), seed) = 1
    order by md5(cell)"""


def _draw_yields(rows: pl.DataFrame) -> Any:
    y = alt.Y("condition:N", title=None, scale=alt.Scale(domain=in_order(rows["condition"])))
    title = "share of the cell's turns"
    bars = mark().transform_fold(list(_FATES), as_=["outcome", "turns"])
    bars = bars.transform_calculate(
        share="datum.turns / datum.planned", place=f"indexof({list(_FATES)}, datum.outcome)"
    )
    bars = bars.mark_bar(height={"band": 0.72}).encode(
        x=alt.X("share:Q", title=title, scale=alt.Scale(domain=[0, 1]), axis=alt.Axis(format="%")),
        y=y,
        color=colours("outcome", _FATES, [name for name in _FATES if rows[name].sum()]),
        order="place:Q",
        tooltip=tips(rows, "condition", "judge", *_FATES, "refusals", "capped_share", "median_turn_tokens"),
    )
    floor = mark().mark_rule(color=INK, strokeDash=[4, 3]).encode(x=alt.X("max(yield_floor):Q", title=title))
    return panels(bars, floor, width=370, height=alt.Step(18), columns=2)


TURNS = Section(
    "turns",
    "Turns and yields",
    "Every generated turn is judged, and a pair is fitted on the conversations that both its cells kept.",
    lambda outline: outline.has_turns,
    [
        Exhibit(
            "yields",
            "Turns kept in each cell",
            "The dashed line is the study's yield floor. A cell far below it is fitted on a selected few of "
            "its turns. Real users' turns are not judged.",
            """
            select model as panel,
                condition || if(seed = min(seed) over (partition by model, condition), '', ', seed ' || seed)
                    as condition,
                judge, planned, kept, rejected, no_verdict, set_aside, pending, refusals, capped_share,
                median_turn_tokens, yield_floor
            from yields where study = $study and planned > 0""",
            _draw_yields,
        ),
        Exhibit(
            "corpus",
            "What became of the corpus",
            "Every input row has one status.",
            """
            select corpus, status, row_count as conversations from corpus_digest
            where study = $study order by corpus, status <> 'kept', row_count desc, status""",
        ),
    ],
)
