"""Band indices, and the exhaustive search for the best of them."""
