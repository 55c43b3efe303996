"""The passes that only GPUs have. `gpu/pipeline.py` lists them."""
