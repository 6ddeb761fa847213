"""Gibbs sampling, with a chain in each vector lane."""
