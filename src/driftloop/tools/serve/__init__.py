"""Predictions over HTTP, from a copy of the champion."""
