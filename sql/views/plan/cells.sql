-- One row per study and cell.
select
    latest_runs.study,
    planned_cells.* replace (coalesce(is_replicate, false) as is_replicate),
    model || '/' || condition || if(is_replicate, '@' || seed, '') as cell
from planned_cells
inner join latest_runs using (plan_id)
