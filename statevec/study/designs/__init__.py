"""Designs: which states a study trains."""
