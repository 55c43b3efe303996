"""From a planned kernel to LLVM IR. Nothing here runs a pass."""
