"""Keeps the results within their budget, and brings back what was pruned."""
