"""Trainers, and the models that they train."""
