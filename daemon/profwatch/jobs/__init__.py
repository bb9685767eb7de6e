"""Keeps the catalog's jobs in step with its profiles, and has their results built."""
