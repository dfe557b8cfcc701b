"""The frozen `Model`, which predicts and is saved, and what can be asked of one. Nothing here grows trees.

`explanation`, `tracing`, `deciding`, `margins` and `populations` hold functions of a model. The estimators'
methods of the same names describe them.
"""
