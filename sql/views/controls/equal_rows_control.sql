-- One row per headline class and rung (1, 4 or 9): each pair on all its rows,
-- beside `other_…`, where every pair is cut to one size.
select * exclude (differs_in)
from headline_comparisons
where differs_in = 'rows'
