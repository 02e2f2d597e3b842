"""The compatibility table, in each of its forms."""
