-- One row per study: its latest run. Every other view shows this run alone.
select
    *,
    -- Running a finished plan again, even in part, leaves its results whole.
    state <> 'failed' and bool_or(state = 'finished') over (partition by plan_id) as run_finished
from runs
qualify row_number() over (partition by study order by started_at desc) = 1
