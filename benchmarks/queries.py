"""Time to answer `from pair_digest` over a lake of ten full studies, and what the stored screens save.

    python benchmarks/queries.py [--studies 10] [--size 3800] [--lake DIR] [--from-texts]

A study has 2 models x 21 conditions x 4 layers x 2 targets x 2 arms, which is 4,704 ladder units of 1,000
bootstrap draws. The studies share their turns, of 256 characters, as studies with other fit settings do.
Values are random, and what the view never reads (tokens, vectors, the rungs' draws) is left out. Each answer
is timed in a new process, after its imports. `--lake` keeps the lake for the next call.
"""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
from memory import peak_resident_bytes

from speaker_lattice import Lake  # pyright: ignore[reportMissingImports]
from speaker_lattice.sql.database import connect  # pyright: ignore[reportMissingImports]
from speaker_lattice.storage.catalogue import TABLES  # pyright: ignore[reportMissingImports]
from speaker_lattice.storage.writer import Writer, open_writer  # pyright: ignore[reportMissingImports]

STEPS = """
with cells as (
    select model, 'speaker' || c // 3 as identity, ['chat', 'plain', 'story'][c % 3 + 1] as framing,
        identity || '_' || framing as condition, 42 as seed, c
    from unnest(['base', 'instruct']) as models (model), range(21) as conditions (c)
),
turns as (
    select model, condition, seed, i::text as conversation_id, md5(concat(model, c, '/', i)) as key
    from cells, range($size) as conversations (i)
),
units as (
    select $s as plan_id, 'main' as settings_id, layer, arm, target_slot, 'ambient' as basis, 'all' as subset,
        s.model as source_model, s.condition as source, s.seed as source_seed,
        t.model as target_model, t.condition as target, t.seed as target_seed,
        if(s = t, 'cell', 'ladder') as battery, md5(concat($s, s, t, layer, arm, target_slot)) as key
    from cells as s, cells as t, unnest([14, 18, 19, 26]) as layers (layer),
        unnest(['prefix', 'context']) as arms (arm),
        unnest(['turn_end', 'turn_mean']) as targets (target_slot)
    where s.c = t.c or (s.model = t.model and (t.c - s.c + 21) % 21 <= 6)
)
"""
SLOTS = ["prefix", "context", "straddle", "turn_end", "turn_mean"]
SPANS = [{"slot": slot, "start": 100 * i, "stop": 100 * i + 1} for i, slot in enumerate(SLOTS)]
FIT = """key, $size as n, true as fitted, 0.5 + random() / 10 as ceiling,
    0.5 as ceiling_low, 0.6 as ceiling_high"""
SHARED = ("conversations", "renders", "completions", "judgements")
ROWS = {
    "runs": """select $s as run_id, $s as plan_id, $s as study, 'one' as sample_key, 'finished' as state,
        now() as started_at, 50 as judge_threshold""",
    "planned_cells": """select $s as plan_id, *, false as is_user, 'reply' as turn_source,
        false as is_control, []::text[] as control_arms, ['prefix', 'context'] as arms,
        ['turn_end', 'turn_mean'] as target_slots from cells""",
    "planned_rows": """select $s as plan_id, * from turns,
        unnest(['prompt', 'completion', 'judgement', 'render', 'capture']) as stages (stage)""",
    "conversations": """select 'one' as sample_key, i::text as conversation_id, 'kept' as status,
        repeat(md5(i::text), 8) as u1, u1 as a1, u1 as u2 from range($size) as conversations (i)""",
    "renders": f"select key, 'ok' as status, {SPANS} as slots from turns",
    "completions": "select key, repeat(key, 8) as text from turns",
    "judgements": "select key, draw, 90 as score from turns, range(3) as draws (draw)",
    "planned_units": "from units",
    "cell_fits": f"select {FIT}, 0 as identity_r2 from units where battery = 'cell'",
    "ladder_fits": f"""select {FIT}, {", ".join(f"random() * 0.6 as r2_{rung}" for rung in range(1, 10))}
        from units where battery = 'ladder'""",
}


def add_rows(writer: Writer, name: str, study: str, size: int) -> None:
    table = TABLES[name]
    with connect() as connection:
        rows = connection.sql(STEPS + ROWS[name], params={"s": study, "size": size}).to_arrow_table()
    columns = {f.name: rows[f.name].cast(f.type) for f in table.schema if f.name in rows.column_names}
    if name.endswith("_fits"):
        draws = np.random.default_rng(0).uniform(0.5, 0.6, len(rows) * 1000)
        columns["ceiling_draws"] = pa.FixedSizeListArray.from_arrays(draws, 1000).cast(pa.list_(pa.float64()))
    writer.append(table, table.from_columns(columns))


def answer(root: Path, query: str) -> str:
    start, cpu = time.perf_counter(), time.process_time()
    rows = len(Lake(root).sql(query))
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    peak = peak_resident_bytes()
    return f"{query}: {rows:,} rows in {seconds:.2f} s ({cpu:.2f} s of CPU), peak {peak / 1e9:.2f} GB"


def build(root: Path, studies: int, size: int) -> None:
    screens, table = [], TABLES["arm_screens"]
    with open_writer(root) as writer:
        for study in (f"study{index}" for index in range(studies)):
            for name in ROWS:
                if not (screens and name in SHARED):
                    add_rows(writer, name, study, size)
            screens = screens or Lake(root).sql("select * exclude (study) from computed_screens").to_dicts()
            writer.append(table, table.from_rows([row | {"plan_id": study} for row in screens]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--studies", type=int, default=10)
    parser.add_argument("--size", type=int, default=3800)
    parser.add_argument("--lake", type=Path)
    parser.add_argument("--from-texts", action="store_true", help="also time the screens without their table")
    arguments = parser.parse_args()
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
    ):
        root = arguments.lake or Path(folder)
        if not (root / "lake.json").exists():
            pool.submit(build, root, arguments.studies, arguments.size).result()
        for query in ["from pair_digest", *["from computed_screens"] * arguments.from_texts]:
            print(pool.submit(answer, root, query).result(), flush=True)


if __name__ == "__main__":
    main()
