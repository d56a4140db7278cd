"""A study into runs and keys, checks of its data, and what is missing."""
