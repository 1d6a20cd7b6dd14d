"""The one training loop, and augmentation."""
