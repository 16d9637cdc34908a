"""Each case times the product beside the best plain script for the same output. Run them with `make bench`."""
