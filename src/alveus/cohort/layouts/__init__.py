"""One file for each way in which scans are laid out in folders. Each fills in rows from their paths."""
