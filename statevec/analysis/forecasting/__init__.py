"""Forecasts of mixtures that were not trained, and recommendations among them."""
