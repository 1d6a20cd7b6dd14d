"""From a raw scan to masks, tissue, maps in MNI space, regional measures and a quality score."""
