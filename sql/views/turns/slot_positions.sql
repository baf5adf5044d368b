-- One row per study, cell, rendered conversation and slot: its tokens, from start up to stop.
select
    study, model, condition, seed, conversation_id,
    unnest(renders.slots, recursive := true)
from row_keys
inner join renders on row_keys.render_key = renders.key
where renders.status = 'ok'
