-- One row per fitted cell, arm and target slot: whether the arm measures what it is meant to.
with fitted as (
    select
        study, settings_id, layer, target_model as model, target as condition, target_seed as seed,
        arm, target_slot, basis, subset, key, run_finished,
        if(starts_with(target_slot, 'first_'), 'u1', 'turn') as text_name,
        cell_fits.identity_r2
    from units
    inner join cell_fits using (key)
    where battery = 'cell'
)

select
    fitted.* exclude (text_name),
    list_contains(control_arms, arm) as is_control,
    -- Imported activations have no positions.
    arm_positions.n is not null as position_verified,
    case
        when late_inputs > 0 then 'input_not_before_target'
        when identity_r2 >= 0.999 then 'predicts_itself'
        when is_constant then 'constant_target'
    end as invalid_reason,
    invalid_reason is not null as arm_invalid
from fitted
inner join cells using (study, model, condition, seed)
left join arm_positions using (study, model, condition, seed, arm, target_slot)
left join text_variety using (study, model, condition, seed, text_name)
