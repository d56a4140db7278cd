"""One accelerate loop, and the objectives that plug into it."""
