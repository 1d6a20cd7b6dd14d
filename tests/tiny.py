"""Settings that make each method small enough for a test, by the name of the method's class."""

# Each network takes three steps or more on ten scans, and nothing is downloaded.
EVERY = {"epochs": 1, "batch": 3, "pretrained": "none", "minimum_quality": 0}
TINY = {
    "Dual": {
        "size": 32,
        "slices": 2,
        "step": 20,
        "encoder": "test_resnet",
        "width": 2,
        "aggregator_width": 4,
        "attention_stride": 1,
        "epoch_slices": 9,
        "learning_rate": 2e-3,  # so that its closed gates open within three steps
    },
    "SupportVectors": {"spacing": 8},
    "NaiveBayes": {"spacing": 8},
    "RandomForest": {"spacing": 8, "trees": 10},
    "RepBoTNetMethod": {"spacing": 5, "width": 4, "batch": 5, "epochs": 3},  # to settle its batch norms
    "VECNNMethod": {"size": 36, "width": 4, "depths": (1, 1, 2, 2)},
    "Linear": {"spacing": 8},
    "ResizerSwinMethod": {
        "count": 2,
        "pixels": (20, 18),
        "size": 16,
        "width": 32,
        "depths": (1, 1),
        "slices": 1,
    },
    "IRBwSAViT": {
        "count": 2,
        "pixels": 16,
        "size": 16,
        "depth": 1,
        "slices": 1,
        "eagles": 3,
        "rounds": 1,
        "iterations": 5,
    },
}
# Parameters that the method's page documents as inert, as a pattern of their names.
INERT = {
    # The gains before a depthwise convolution and its batch norm, and the bias of the patch stem.
    "VECNNMethod": r"(reduce|middle\.[01])\.norm\.weight$|stem\.norm\.bias$",
    # A batch norm removes the coarsest scale's bias; and the other too, where that scale is one pixel.
    "Dual": r"projections\.3\.bias$|down_to_fourth\.1\.long\.0\.1\.bias$",
}


def tiny_settings(method):
    return EVERY | TINY.get(type(method).__name__, {})
