"""Models of a property over space: variograms, kriging and Bayesian maximum entropy."""
