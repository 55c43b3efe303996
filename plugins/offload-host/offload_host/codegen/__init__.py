"""The host's code generator: typed IR to vectors across work-items. Imported only to compile."""
