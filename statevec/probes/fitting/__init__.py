"""The classifiers and projections that probes fit, and the measures of decodability read from them."""
