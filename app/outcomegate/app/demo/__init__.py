"""A constructed example in which the variant with the lower cost per run and the higher score fails the gate."""
