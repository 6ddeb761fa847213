"""Semirings, message kernels, shards and schedules. Does no input or output."""
