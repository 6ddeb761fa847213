"""Context-free grammars, their forests and their trees."""
