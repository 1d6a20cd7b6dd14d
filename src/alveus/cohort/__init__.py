"""Who was scanned, from any layout."""
