-- One row is a report that a schedule issued.
select
    report_id::varchar as report_id, -- Also the webhook-id header of its deliveries
    schedule, -- The schedule's name
    scheduled_for, -- When it was scheduled; the latest such time, if the server had been down
    issued_at, -- When it was made
    window_start, -- It covers the trials that started at or after this
    window_end, -- And before this
    issued_reports.verdict, -- pass, fail or inconclusive, as issued
    issued_reports.trials, -- How many trials it evaluated
    window_checks.verdict as current_verdict, -- The verdict on the same window when a later run last evaluated it
    revised_by::varchar as revised_by, -- The later report that last reported a change of this verdict
    report::json as report -- The whole report as issued, as gate --format json prints it
from issued_reports
left join window_checks using (report_id)
