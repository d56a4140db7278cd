"""Readers that turn the files and rows of a dataset or a probe into examples."""
