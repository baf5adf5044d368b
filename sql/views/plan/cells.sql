-- One row per study and cell.
select
    latest_runs.study,
    planned_cells.*,
    planned_cells.model || '/' || planned_cells.condition as cell
from planned_cells
inner join latest_runs using (plan_id)
