"""The derivatives of one kernel, as passes over the IR. `deriving.py` lists them."""
