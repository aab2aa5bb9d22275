"""The verbs. Each plans its work, runs it on Dask and guards its output."""
