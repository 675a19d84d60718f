-- One row is a response id that several counted calls carry: from a cache or a mock, or a call exported again under a new span id.
select
    response_id, -- The provider's id for the response
    count(*) as calls, -- Each of them is counted and priced
    list_sort(list(distinct trial_id)) as trial_ids, -- The trials that made them
    exact_sum(cost_usd) as cost_usd -- Of all of them
from llm_calls
where response_id is not null
    and hash(response_id) in (select hash(response_id) from trace_model_calls group by all having count(*) > 1)
group by response_id
having calls > 1
