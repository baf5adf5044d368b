-- One row per study, cell, arm and target slot: its row of `arm_screens`.
select latest_runs.study, arm_screens.*
from arm_screens
inner join latest_runs using (plan_id)
