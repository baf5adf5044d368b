-- One row per user cell and reading: the real user's ceiling less its own, with the draws of that gap.
--
-- real_condition, real_status, real_ceiling: The same, of the real user's cell in this framing.
-- gap: The real user's ceiling less this cell's.
-- gap_draws: Its paired bootstrap draws.
with ceilings as materialized (
    select * from provenance_draws
),

real_users as (
    select
        study, settings_id, layer, model, framing, arm, target_slot, basis, subset,
        condition as real_condition, status as real_status, ceiling as real_ceiling, ceiling_draws as real_draws
    from ceilings
    where provenance = 'real'
)

select
    * exclude (real_draws),
    if(provenance = 'real', null, real_ceiling - ceiling) as gap,
    if(provenance = 'real', null, list_transform(list_zip(real_draws, ceiling_draws), lambda d: d[1] - d[2]))
        as gap_draws
from ceilings
left join real_users using (study, settings_id, layer, model, framing, arm, target_slot, basis, subset)
