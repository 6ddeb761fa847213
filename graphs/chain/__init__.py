"""Chains, with and without latent states."""
