"""The examples of datasets and probes: reading, splitting and checking them."""
