-- Grain: one row per (row_key, revision), for the 20 latest revisions of each report row.
select row_key, revision
from trial_counts
where revision is not null
group by row_key, revision
qualify row_number() over (partition by row_key order by max(start_time) desc, revision) <= 20
order by max(start_time) desc, revision
