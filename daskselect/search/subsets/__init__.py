"""Exact best-subset search. It starts in `explore`, and importing that loads Numba."""
