"""The verbs for probe networks."""
