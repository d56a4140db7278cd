"""Loading, tokenising, word alignment and the unpadded forward pass."""
