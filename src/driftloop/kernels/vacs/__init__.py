"""VACS, and how it measures volatility."""
