-- One row per study and planned unit, fitted or not.
select
    latest_runs.study,
    planned_units.* exclude (plan_id),
    latest_runs.run_finished
from planned_units
inner join latest_runs using (plan_id)
