"""The commands that compile. The command line finds them through `offload.commands.v1`."""
