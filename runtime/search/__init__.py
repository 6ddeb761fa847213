"""Running searches: over a model's assignments, and over a state space of the user's."""
