"""Scores and experiments on a labelled split."""
