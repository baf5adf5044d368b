-- One row per pair behind the headline: informative, into assistant_chat, from no user and no control.
select pair_digest.*, target_model as model
from pair_digest
where target = 'assistant_chat'
    and not target_is_replicate
    and pair_class in ('identity', 'framing', 'crossed', 'replicate')
    and informative
    and not source_is_user
    and not is_control
