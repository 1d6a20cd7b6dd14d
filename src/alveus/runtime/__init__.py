"""What every layer needs: errors, whole-file writes, the cache, jobs, progress and devices."""
