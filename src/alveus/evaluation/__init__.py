"""Folds, metrics, calibration, and the checks for leaks and confounds."""
