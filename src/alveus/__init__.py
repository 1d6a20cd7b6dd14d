"""From raw brain scans to an Alzheimer's classifier whose score can be believed."""
