"""One file per verb, and the run folder."""
