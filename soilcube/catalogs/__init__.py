"""What leaves: COGs, pictures and STAC."""
