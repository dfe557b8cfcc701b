"""From checked examples to a model: splits, out-of-fold scores and the default recipe."""
