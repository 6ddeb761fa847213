"""The most probable assignment as an integer linear program."""
