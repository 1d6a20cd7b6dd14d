"""A prepared scan as the array that a method wants."""
