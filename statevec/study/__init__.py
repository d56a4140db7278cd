"""The study file, sets of datasets and designs."""
