"""What an Ascend profile says: layouts, readers, summaries, findings and timelines.

Importing this package, `layout`, `formats` or `manifest` loads neither DuckDB nor NumPy, so a
long-lived process can decide what to parse and leave the parsing to `pipeline` in a worker.
"""
