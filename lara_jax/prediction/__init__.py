"""Labelling new recordings: as segments, as files, or live."""
