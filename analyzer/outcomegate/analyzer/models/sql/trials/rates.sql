-- Grain: one row per price of one `price_key`, over a range of days, times of day and input sizes.
select * from model_rates
