"""A state table in, tables of effects out."""
