-- One row is a model call, counted once however many spans and log records repeat it.
select
    trial_id, -- The trial that made the call
    real_trace_id(trace_id) as trace_id, -- Null for a log record without a trace
    hex_id(span_id) as span_id, -- The span that represents the call
    as_time(start_ns) as start_time, -- UTC
    (end_ns - start_ns) / 1e6 as duration_ms, -- End less start
    operation, -- Such as chat or embeddings
    provider, -- As the instrumentation names it
    model, -- The response model, else the request model
    request_model, -- The requested model
    response_id, -- The provider's id for the response
    service_tier, -- As reported
    if(failed, 'error', 'ok') as status, -- ok or error
    input_tokens, -- Cache reads and writes included; null if not reported
    output_tokens, -- Reasoning included; null if not reported
    case when input_tokens is not null then coalesce(cache_read_tokens, 0) end as cache_read_tokens, -- Part of the input
    case when input_tokens is not null then coalesce(cache_write_tokens, 0) end as cache_write_tokens, -- Part of the input
    case when input_tokens is not null then coalesce(cache_write_1h_tokens, 0) end as cache_write_1h_tokens, -- The writes with a one-hour lifetime
    case when output_tokens is not null then coalesce(reasoning_tokens, 0) end as reasoning_tokens, -- Part of the output
    cost_usd, -- Null, never 0, if unpriced
    cost_source, -- policy, reported, catalogue, free (an error with no usage) or unpriced
    price_entry, -- The entry of the policy or the catalogue that matched
    input_rate, -- That entry's US dollars per million tokens, on that day and for that size of input
    output_rate, -- Likewise
    cache_read_rate, -- Likewise
    cache_write_rate -- Likewise, for writes with a five-minute lifetime
from priced_calls
