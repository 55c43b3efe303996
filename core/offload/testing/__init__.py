"""The conformance suite: pytest --pyargs offload.testing --offload-device FILTER"""
