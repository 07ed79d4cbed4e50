"""Comparison with baselines, and the importance of columns."""
