"""Scores and experiments on labelled recordings. Values in, values out."""
