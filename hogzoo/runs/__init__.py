"""Training a model, and saving, opening and using the result."""
