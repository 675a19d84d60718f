-- One row is a trial's use of one model.
select
    trial_id, -- The trial
    provider, -- As the instrumentation names it
    model, -- The response model, else the request model
    calls, -- Each counted once
    unpriced_calls, -- Those with no price or no usage
    calls_without_usage, -- Those that report no token counts
    failed_calls, -- Errors with no usage, which are free
    input_tokens, -- Cache reads and writes included
    output_tokens, -- Reasoning included
    cache_read_tokens, -- Part of the input
    cache_write_tokens, -- Part of the input
    reasoning_tokens, -- Part of the output
    cost_usd -- Of the priced calls, before any bill replaces it
from trial_models
