"""Streams on other libraries' executors: dask's, and those of `concurrent.futures`."""

from offload_partners.executors.cluster import connected
from offload_partners.executors.remote import RemoteStreams

__all__ = ["RemoteStreams", "connected"]
