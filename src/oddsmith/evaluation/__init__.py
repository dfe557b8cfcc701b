"""The evidence that probabilities hold, gathered into `Findings`. Nothing here fits a model or draws."""
