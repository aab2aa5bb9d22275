"""Where data lives: readers, sample tables, the tile grid and the Zarr store."""
