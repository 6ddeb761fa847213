"""Heuristic search: one interface for state spaces, the strategies, and a model's own space."""
