"""Pictures of models, their partitions and their answers."""
