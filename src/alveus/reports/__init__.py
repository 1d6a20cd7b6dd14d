"""Figures and HTML, from tables and arrays."""
