"""What is learned from samples: features, index searches, regressors and validation."""
