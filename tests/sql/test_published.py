"""The published study's ladder, loaded as fit results, gives its own figures through our views."""

import polars as pl
import pytest

from support.seeded import seed_lake
from support.shared import SHARED, needs_shared

pytestmark = needs_shared

KEY = ["source_model", "arm", "source", "target"]
EXPECTED = ["pair_class", "arm_invalid", "rung_085", "rung_090", "rung_095"]


@pytest.fixture(scope="module")
def published():
    return pl.read_csv(SHARED / "published" / "ladder.csv").rename({"model": "source_model"})


@pytest.fixture(scope="module")
def lake(published, tmp_path_factory):
    def is_invalid(condition, arm):
        return condition.startswith("user") and (arm == "context" or condition.endswith("plain"))

    inputs = published.drop(EXPECTED).with_columns(target_model="source_model")
    return seed_lake(tmp_path_factory.mktemp("published"), inputs.to_dicts(), is_invalid)


def test_every_unit_gets_its_published_class_validity_and_rungs(lake, published):
    ours = lake.sql("select * replace (arm_invalid::int as arm_invalid) from pair_digest")
    assert len(ours) == 504
    assert ours.select(KEY + EXPECTED).sort(KEY).rows() == published.select(KEY + EXPECTED).sort(KEY).rows()


def test_the_counts_per_model_and_arm(lake):
    counts = lake.sql(
        """select source_model, arm, count(*) filter (status = 'invalid_arm'), count(*) filter (ceiling <= 0),
            count(*) filter (informative), count(*) filter (informative and rung_depends_on_bar)
        from pair_digest group by all order by source_model, arm desc"""
    )
    assert counts.rows() == [
        ("base", "prefix", 24, 52, 50, 2),
        ("base", "context", 54, 46, 28, 1),
        ("instruct", "prefix", 24, 37, 65, 10),
        ("instruct", "context", 54, 31, 41, 3),
    ]


@pytest.mark.parametrize(
    ("arm", "medians", "additive"),
    [("context", [0.86, 0.41, 0.28], 0.27), ("prefix", [0.88, 0.47, 0.34], 0.35)],
)
def test_the_headline(lake, arm, medians, additive):
    rows = lake.sql("from headline where model = 'instruct' and arm = $arm", {"arm": arm})
    assert rows.select("pair_class", "pairs").rows() == [("identity", 3), ("framing", 2), ("crossed", 6)]
    assert rows["recovery_9"].round(2).to_list() == medians
    assert rows["additive_9"].round(2).to_list() == [None, None, additive]


def test_framing_pairs_rarely_reconcile(lake):
    unreconciled = (
        "count(*) filter (status = 'unreconciled'), count(*) from pair_digest where pair_class = 'framing'"
    )
    by_model = lake.sql(
        f"select source_model, {unreconciled} and source ^@ 'assistant' group by 1 order by 1"
    )
    assert by_model.rows() == [("base", 12, 12), ("instruct", 7, 12)]
    assert lake.sql(f"select {unreconciled} and informative").rows() == [(25, 30)]
