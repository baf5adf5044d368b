-- One row per fitted cell, arm and target slot: whether the arm measures what it is meant to.
--
-- invalid_reason: input_not_before_target, predicts_itself or constant_target; NULL if the arm is valid.
with fitted as (
    select
        study, settings_id, layer, target_model as model, target as condition, target_seed as seed,
        arm, target_slot, basis, subset, key, run_finished,
        cell_fits.identity_r2
    from units
    inner join cell_fits using (key)
    where battery = 'cell'
)

select
    fitted.*,
    list_contains(control_arms, arm) as is_control,
    coalesce(position_verified, false) as position_verified,
    case
        when late_inputs > 0 then 'input_not_before_target'
        when identity_r2 >= 0.999 then 'predicts_itself'
        when is_constant then 'constant_target'
    end as invalid_reason,
    invalid_reason is not null as arm_invalid
from fitted
inner join cells using (study, model, condition, seed)
left join screens using (study, model, condition, seed, arm, target_slot)
