"""What is learned from probe records."""
