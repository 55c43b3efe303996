"""Runs ahead of a frozen program, which must stand in for Python when offload starts another."""

import sys

if sys.argv[1:2] == ["--offload-child"]:  # offload.system.CHILD_FLAG; importing that would be slow
    if not (module := "".join(sys.argv[2:3])).startswith(("offload.", "offload_")):
        sys.exit(f"{module} is none of offload's child processes")
    del sys.argv[1:3]
    sys.exit(__import__(module, fromlist=["main"]).main())
