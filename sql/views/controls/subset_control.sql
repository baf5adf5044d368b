-- One row per headline class and rung (1, 4 or 9): all rows, beside `other_…` on each subset,
-- such as the turns that did not hit the length cap.
select * exclude (differs_in)
from headline_comparisons
where differs_in = 'subset'
