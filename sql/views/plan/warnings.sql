-- One row per study and expectation that its latest run did not meet, from the last gate that checked it.
select latest_runs.study, quality_results.* exclude (passed)
from quality_results
inner join latest_runs using (run_id)
qualify row_number() over (partition by run_id, expectation order by checked_at desc) = 1 and not passed
