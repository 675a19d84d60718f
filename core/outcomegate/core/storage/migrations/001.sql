-- What was received, append-only. `seq` numbers the rows of all tables in the order of their commits.

create table store_info (
    format integer not null,
    -- Changes whenever rows are removed, which tells every cache to start again.
    generation uuid not null,
    -- The highest `seq` given out before rows were last removed, so that none is given twice.
    last_seq bigint not null,
    -- Whether the file still holds the bytes of removed rows: true from a removal until the compaction after it.
    needs_compaction boolean not null
);
insert into store_info values (0, uuid(), 0, false);

-- A resource and an instrumentation scope. The id is a hash of the content, so it is the same in every store.
create table raw_origins (
    origin_id ubigint not null,
    resource varchar not null,
    scope_name varchar,
    scope_version varchar,
    scope_attributes varchar not null,
    -- Schema URLs, entity references and counts of dropped attributes, as JSON.
    details varchar not null
);

-- Here and in `raw_logs`, a row with `spacer_for` holds nothing else: it stands behind the long row with that `seq`.
create table raw_spans (
    seq bigint,
    origin_id ubigint,
    trace_id varchar,
    span_id ubigint,
    parent_span_id ubigint,
    trace_state varchar,
    flags uinteger,
    name varchar,
    kind integer,
    start_ns ubigint,
    end_ns ubigint,
    status_code integer,
    status_message varchar,
    attributes varchar using compression zstd,
    events varchar using compression zstd,
    links varchar,
    dropped_attributes_count uinteger,
    dropped_events_count uinteger,
    dropped_links_count uinteger,
    spacer_for bigint,
    check (spacer_for is not null or (
        seq is not null and origin_id is not null and trace_id is not null and span_id is not null and
        flags is not null and name is not null and kind is not null and start_ns is not null and
        end_ns is not null and status_code is not null and attributes is not null and
        dropped_attributes_count is not null and dropped_events_count is not null and
        dropped_links_count is not null
    ))
);

-- Logs, metric points and evidence have no id of their own: `digest`, a hash of the content, stands in.
create table raw_logs (
    seq bigint,
    digest uhugeint,
    origin_id ubigint,
    trace_id varchar,
    span_id ubigint,
    flags uinteger,
    time_ns ubigint,
    observed_ns ubigint,
    severity_number integer,
    severity_text varchar,
    event_name varchar,
    body varchar using compression zstd,
    attributes varchar using compression zstd,
    dropped_attributes_count uinteger,
    received_at timestamp,
    spacer_for bigint,
    check (spacer_for is not null or (
        seq is not null and digest is not null and origin_id is not null and flags is not null and
        time_ns is not null and observed_ns is not null and severity_number is not null and
        attributes is not null and dropped_attributes_count is not null and received_at is not null
    ))
);

create table raw_metric_points (
    seq bigint not null,
    digest uhugeint not null,
    origin_id ubigint not null,
    name varchar not null,
    description varchar,
    unit varchar,
    type varchar not null,
    start_ns ubigint not null,
    time_ns ubigint not null,
    attributes varchar not null,
    -- The rest of the point and of its metric, as JSON under the field names of OTLP.
    point varchar not null,
    received_at timestamp not null
);

create table raw_evidence (
    seq bigint not null,
    digest uhugeint not null,
    kind varchar not null,
    trial_id varchar,
    trace_id varchar,
    span_id varchar,
    tool_call_id varchar,
    idempotency_key varchar,
    status varchar,
    score double,
    "window" varchar,
    amount_usd double,
    item varchar,
    count bigint,
    verifier varchar,
    verifier_version varchar,
    -- Null where the record gave no time; `received_at` then stands in.
    observed_at timestamp,
    detail varchar,
    variant varchar,
    task_id varchar,
    completion varchar,
    -- The name of the token that sent it.
    sent_by varchar,
    received_at timestamp not null
);

-- Items that were refused by partial success, which exporters do not tell their users about. One row is a commit.
create table rejections (
    day date not null,
    signal varchar not null,
    items bigint not null
);

-- What a server does on a schedule. No webhook address or secret is kept here.

create table recurring_jobs (
    name varchar not null,
    -- The due time of its last run, or else when a server first saw it.
    done_until timestamp not null
);

create table issued_reports (
    report_id uuid not null,
    schedule varchar not null,
    scheduled_for timestamp not null,
    issued_at timestamp not null,
    window_start timestamp not null,
    window_end timestamp not null,
    verdict varchar not null,
    trials bigint not null,
    report varchar not null,
    -- The analysis policy as JSON, under which the window is judged again when late data changes it.
    policy varchar not null
);

-- The last look at an issued report's window. It is a table of its own, so that an issued report is never rewritten.
create table window_checks (
    report_id uuid not null,
    checked_at timestamp not null,
    verdict varchar not null,
    -- The report that announced this verdict, if it is not the one that was issued.
    revised_by uuid,
    -- A hash of the trials and the unmatched evidence in the window.
    content ubigint not null,
    trials bigint not null,
    generation uuid not null
);

create table delivery_attempts (
    report_id uuid not null,
    target varchar not null,
    attempt integer not null,
    status varchar not null,
    due_at timestamp not null,
    attempted_at timestamp,
    http_status integer,
    detail varchar
);

-- The rows of a store are cut into batches once. A batch has one name, and one content, at every destination.
create table export_batches (
    name varchar not null,
    first_seq bigint not null,
    last_seq bigint not null
);

create table export_marks (
    destination varchar not null,
    -- Every row up to this one has arrived there.
    until_seq bigint not null,
    -- Whether it is the destination that the server's policy names.
    holds_retention boolean not null
);
