"""Files that several processes write or read in part: the plumbing of checkpoints and shards."""
