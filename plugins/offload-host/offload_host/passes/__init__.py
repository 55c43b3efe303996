"""The host's passes from IR to IR, one to a file. `pipeline.py` puts them in order."""
