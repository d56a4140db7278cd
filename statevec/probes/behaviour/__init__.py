"""Probes that score what a language model predicts, and fit nothing."""
