"""Beyond one host: bundles that hosts publish and a hub collects, and backfill on Ray."""
