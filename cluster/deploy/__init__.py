"""Starting real clusters. The wheel has the programs here, but not the templates."""
