"""Expressions on random variables: their trees, their values and their NumPy-like surface."""
