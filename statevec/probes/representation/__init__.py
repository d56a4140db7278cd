"""Probes that are fitted to a checkpoint's hidden states: sentence, structural, depth and edge probes."""
