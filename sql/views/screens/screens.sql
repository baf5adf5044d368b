-- One row per study, cell, arm and target slot to fit: what its renders and turns show, stored if possible.
--
-- late_inputs: In how many rows the arm's token is not before the turn.
-- is_constant: Whether one repeated target text fills more than half of the rows.
select * from stored_screens
union all by name
select * from computed_screens semi join unscreened_studies using (study)
