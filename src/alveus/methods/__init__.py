"""One file per method: which views, which network, which recipe."""
