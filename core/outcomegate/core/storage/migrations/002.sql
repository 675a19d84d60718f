-- Store format 2: the precision of evidence times, and the write sessions that identify a store's rows.

-- The latest UTC instant that `observed_at`, as it was written, can denote. Null where `observed_at` is null.
-- It is not part of `digest`.
alter table raw_evidence add column latest_observed_at timestamp;

-- For a record of format 1, in a store or an export, whose written form is lost. Its zone is unknown (12 hours), and
-- its resolution is the coarsest that fits the value. Only the built-in verifiers are known to write microseconds in UTC.
create macro infer_latest_observed_at(observed_at, detail) as (
    case when observed_at is not null then least(
        observed_at + case
            -- The start of a JUnit suite of unknown duration. The JUnit reader gives a passed test this `detail`.
            when ends_with(detail, ': passed') then interval 36 hours
            when epoch_us(observed_at) % 1_000 <> 0 then interval 1 microsecond
            when epoch_us(observed_at) % 1_000_000 <> 0 then interval '12 hours 1 millisecond'
            when epoch_us(observed_at) % 60_000_000 <> 0 then interval '12 hours 1 second'
            when epoch_us(observed_at) % 86_400_000_000 <> 0 then interval '12 hours 1 minute'
            else interval 36 hours
        end,
        timestamp '9999-12-31 23:59:59.999999'
    ) end
);

update raw_evidence set latest_observed_at = infer_latest_observed_at(observed_at, detail) where observed_at is not null;

-- Grain: one row per process that opened the store and wrote to it. Its rows are those from `first_seq` up to the
-- next session's. Two copies of a store assign the same `seq` to different rows, but never under the same `session_id`.
create table write_sessions (
    session_id uuid not null,
    parent_id uuid,
    session_number bigint not null,
    first_seq bigint not null
);
insert into write_sessions values (uuid(), null, 0, 0);

-- Grain: one row per commit, so that any segment of a write-ahead log identifies its session.
-- Only the last row is read. Rows are appended, because an update would delay checkpoints while a query runs.
create table commits (
    session_id uuid not null
);
