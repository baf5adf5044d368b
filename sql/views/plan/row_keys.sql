-- One row per study, cell and conversation: its key in each stage's table, once that stage is planned.
select
    latest_runs.study,
    model,
    condition,
    seed,
    conversation_id,
    max(key) filter (stage = 'prompt') as prompt_key,
    max(key) filter (stage = 'completion') as completion_key,
    max(key) filter (stage = 'judgement') as judgement_key,
    max(key) filter (stage = 'render') as render_key,
    max(key) filter (stage = 'capture') as capture_key,
    max(key) filter (stage = 'first_reply') as first_reply_key
from planned_rows
inner join latest_runs using (plan_id)
group by all
