"""Statistical tests of contrasts between states."""
