"""Maps from anyone's scores to probabilities, and their fitting. Plain arrays in and out."""
