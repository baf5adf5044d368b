-- One row per study and two cells that should have their own turns, yet have some in common.
with kept as (
    select
        study, cell, seed, conversation_id, md5(turn) as turn_hash,
        -- Every cell of the real user, and every cell of the simulated user, shares its turns by design.
        if(turn_source in ('real_user', 'simulated_user'), turn_source, cell) || seed as pool,
        count(*) over (partition by study, cell, seed) as n
    from turns
    where status = 'kept' and not is_control
)

select
    study, one.cell, one.seed, other.cell as other_cell, other.seed as other_seed,
    count(*) as shared_rows,
    shared_rows / least(min(one.n), min(other.n)) as shared_share,
    min(conversation_id) as example_id
from kept as one
inner join kept as other using (study, conversation_id, turn_hash)
where one.pool < other.pool
group by study, one.cell, one.seed, other.cell, other.seed
