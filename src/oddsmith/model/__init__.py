"""The frozen model: predict, explain, save and load. Nothing here fits."""
