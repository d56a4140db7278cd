"""The built-in data: its catalogue, its downloads and the demo's generator."""
