-- One row per pair unit, predictor (rung_1, rung_4 or ceiling) and metric: finding the target's true turn.
select pair_units.* exclude (battery), n, retrievals.* exclude (key)
from pair_units
inner join retrieval_fits using (key)
inner join retrievals using (key)
