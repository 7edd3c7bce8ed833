"""What each op computes, on numpy arrays. Nothing here knows of a run."""
