"""The verbs on chains."""
