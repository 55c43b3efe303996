"""Passes from IR to IR, one to a file. `pipeline.py` names them and puts them in order."""
