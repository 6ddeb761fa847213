"""Scaling experiments, and a cost model that projects beyond them."""
