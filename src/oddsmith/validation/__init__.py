"""The three ways to an `Evaluation`: from probabilities, from a fitted model, and by cross-validation."""
