"""Solving integer linear programs with HiGHS."""
