"""Fitted regressors as plain arrays, which need no trainer to run."""
