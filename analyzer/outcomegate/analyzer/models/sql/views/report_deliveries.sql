-- One row is an attempt, made or planned, to deliver a scheduled report.
select
    report_id::varchar as report_id, -- The report, in gate_reports
    schedule, -- The schedule's name
    target, -- directory or webhook
    attempt, -- 1 for the first
    status, -- pending, delivered, failed (another attempt follows) or abandoned (none does)
    due_at, -- When it was or is to be tried
    attempted_at, -- When it ended
    http_status, -- The webhook's response status, if there was one
    detail -- Why it failed, or the files that it wrote
from delivery_attempts
join issued_reports using (report_id)
