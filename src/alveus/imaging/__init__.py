"""One Volume type, one reader, resampling and filters."""
