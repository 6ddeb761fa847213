"""Forward and backward along a chain, and its best paths."""
