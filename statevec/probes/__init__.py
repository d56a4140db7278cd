"""Probes, which turn a checkpoint into scores."""
