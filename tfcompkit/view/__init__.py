"""Pictures and the workbench."""
