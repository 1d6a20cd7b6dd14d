"""Maps of what a fitted model used."""
