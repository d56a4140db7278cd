"""Readers of datasets, the catalogue of built-in data and the demo's generator."""
