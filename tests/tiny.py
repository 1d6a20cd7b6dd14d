"""Settings that make each method small enough for a test, by the name of the method's class."""

# Each network takes three steps or more on ten scans, and nothing is downloaded.
EVERY = {"epochs": 1, "batch": 3, "pretrained": "none", "minimum_quality": 0}
TINY = {
    "Linear": {"spacing": 8},
}
# Parameters that the method's page documents as inert, as a pattern of their names.
INERT = {}


def tiny_settings(method):
    return EVERY | TINY.get(type(method).__name__, {})
