"""Python source → front end → typed IR → passes → LLVM → linker. Imported only to compile."""
