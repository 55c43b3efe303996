"""Streams on other libraries' executors: dask's, and those of `concurrent.futures`."""
