"""Inference with a causal language model: likelihoods and greedy text, with shared prefixes computed once."""
