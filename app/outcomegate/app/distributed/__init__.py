"""The models, run partition by partition on a Ray cluster."""
