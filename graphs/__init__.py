"""Models, their file formats and their partitions. Imports nothing else of beliefmesh."""
