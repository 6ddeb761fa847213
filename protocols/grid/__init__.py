"""Belief propagation on a strip of a 4-connected grid."""
