"""What touches files and people: commands, their output folders and their pages."""
