"""Planning a job, driving it to convergence, and carrying batches between shards."""
