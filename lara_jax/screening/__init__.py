"""Compares input with the training data: repairs what it can, and finds what is unknown."""
