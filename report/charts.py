"""The few forms of chart that the figures are built from. Names reach a chart as data, never as code."""

from collections.abc import Mapping, Sequence
from typing import Any

import altair as alt
import polars as pl

from .answer import BAR
from .style import BLUE, GREY, INK, PAIR_CLASSES, PALE_BLUE, PALE_GREY, SLATE, colours

ROWS = "rows"
# A share of a small ceiling can lie far from any useful axis.
RECOVERY = (-0.25, 1.25)


def mark() -> Any:
    return alt.Chart()


def tips(rows: pl.DataFrame, *names: str) -> list[Any]:
    return [
        alt.Tooltip(f"{name}:Q", format=".3~f") if rows.schema[name].is_float() else alt.Tooltip(f"{name}:N")
        for name in names
    ]


def panels(*layers: Any, width: Any, height: Any, columns: int = 4) -> Any:
    """One panel for each value of the column `panel`, all on the same scales."""
    layered = alt.layer(*layers, data=alt.NamedData(ROWS)).properties(width=width, height=height)
    return layered.facet(alt.Facet("panel:N", title=None), columns=columns)


def once() -> Any:
    """For a mark that is drawn once in a panel."""
    return mark().transform_aggregate(marks="count()")


def bar_line(channel: str, at: float = BAR) -> Any:
    return once().mark_rule(color=SLATE, strokeDash=[4, 3]).encode(**{channel: alt.datum(at)})


def clamped(domain: Sequence[float]) -> Any:
    return alt.Scale(domain=list(domain), clamp=True, nice=False)


def greyed(colour: Any) -> Any:
    """Grey where the column `doubtful` says so."""
    return alt.when("datum.doubtful").then(alt.value(PALE_GREY)).otherwise(colour)


def against(
    rows: pl.DataFrame,
    x: tuple[str, str],
    y: tuple[str, str],
    *tooltips: str,
    domain: Sequence[float] | None = None,
    colour: Any = None,
    under: Sequence[Any] = (),
) -> Any:
    """A scatter plot of (column, title) against (column, title) on equal axes, over their diagonal."""
    if domain is None:
        values = [*rows[x[0]].drop_nulls(), *rows[y[0]].drop_nulls()]
        domain = (min([0, *values]), 1.05 * max([0.01, *values]))
    low, high = domain
    diagonal = once().mark_rule(color=GREY, strokeWidth=0.75)
    colour = colours("pair_class", PAIR_CLASSES, rows["pair_class"]) if colour is None else colour
    points = mark().mark_circle(size=34, opacity=0.8)
    return panels(
        diagonal.encode(x=alt.datum(low), y=alt.datum(low), x2=alt.datum(high), y2=alt.datum(high)),
        *under,
        points.encode(
            x=alt.X(f"{x[0]}:Q", title=x[1], scale=clamped(domain)),
            y=alt.Y(f"{y[0]}:Q", title=y[1], scale=clamped(domain)),
            color=greyed(colour),
            order=alt.Order("doubtful:N", sort="descending"),
            tooltip=tips(rows, *tooltips, x[0], y[0]),
        ),
        width=200,
        height=200,
    )


def tallies(
    rows: pl.DataFrame, by: str, order: Sequence[str], outcomes: Mapping[str, str], counted: str = "pairs"
) -> Any:
    """Stacked bars of the column `counted`, one for each value of `by`, split by the column `outcome`."""
    bars = mark().transform_calculate(place=f"indexof({list(outcomes)}, datum.outcome)")
    bars = bars.mark_bar(stroke="white", strokeWidth=0.75, height={"band": 0.8}).encode(
        x=alt.X(f"{counted}:Q", title=counted, axis=alt.Axis(tickMinStep=1, format=",d")),
        y=alt.Y(f"{by}:N", title=None, scale=alt.Scale(domain=[name for name in order if name in rows[by]])),
        color=colours("outcome", outcomes, rows["outcome"], columns=4),
        order="place:Q",
        tooltip=tips(rows, by, "outcome", counted),
    )
    return panels(bars, width=370, height=alt.Step(22), columns=2)


def count_grid(
    rows: pl.DataFrame,
    x: tuple[str, str],
    y: tuple[str, str],
    order: Sequence[str],
    step: int,
    angle: int = 0,
) -> Any:
    """How many pairs have each two outcomes. Agreement lies on the diagonal."""
    scale = alt.Scale(domain=list(order))
    cell = mark().encode(
        x=alt.X(f"{x[0]}:N", title=x[1], scale=scale, axis=alt.Axis(labelAngle=angle, grid=True)),
        y=alt.Y(f"{y[0]}:N", title=y[1], scale=scale, axis=alt.Axis(grid=True)),
        tooltip=tips(rows, x[0], y[0], "pairs"),
    )
    agrees = alt.when(f"datum.{x[0]} == datum.{y[0]}")
    return panels(
        cell.mark_rect(stroke="white").encode(
            color=agrees.then(alt.value(BLUE)).otherwise(alt.value(PALE_BLUE))
        ),
        cell.mark_text().encode(
            text="pairs:Q", color=agrees.then(alt.value("white")).otherwise(alt.value(INK))
        ),
        width=alt.Step(step),
        height=alt.Step(step),
    )


def intervals(
    rows: pl.DataFrame,
    y: str,
    order: Sequence[str],
    palette: Mapping[str, str],
    title: str,
    *tooltips: str,
    domain: Sequence[float] | None = None,
) -> list[Any]:
    """Layers that draw `value` with its interval from `low` to `high`, one in each row for each `series`."""
    shown = [name for name in palette if name in rows["series"]]
    scale = clamped(domain) if domain else alt.Scale(zero=True)
    placed = mark().encode(
        y=alt.Y(
            f"{y}:N",
            title=None,
            scale=alt.Scale(domain=list(order)),
            axis=alt.Axis(grid=True, tickBand="extent"),
        ),
        yOffset=alt.YOffset("series:N", scale=alt.Scale(domain=shown, paddingOuter=0.3)),
    )
    drawn = placed.encode(
        color=greyed(colours("series", palette, shown)),
        tooltip=tips(rows, y, "series", "value", "low", "high", *tooltips),
    )
    return [
        drawn.mark_rule(strokeWidth=2).encode(x=alt.X("low:Q", title=title, scale=scale), x2="high:Q"),
        drawn.mark_circle(size=56, opacity=1).encode(x=alt.X("value:Q", title=title, scale=scale)),
        placed,
    ]


def band(pixels: int) -> Any:
    """The height of a row that holds several series."""
    return {"step": pixels, "for": "position"}
