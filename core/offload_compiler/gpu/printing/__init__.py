"""The further passes for a target with no LLVM, which leave only `offload.backend.lowered`."""
