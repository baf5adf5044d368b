-- One row per study that has units but no row in `arm_screens`, as an older release leaves it.
select study
from latest_runs
semi join (from planned_units where battery = 'cell') using (plan_id)
anti join arm_screens using (plan_id)
