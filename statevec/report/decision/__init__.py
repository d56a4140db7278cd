"""The decision that opens a report and ends a run: what each dataset does, and what to train."""
