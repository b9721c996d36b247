"""Results for people: on the console, as HTML pages and as CSV tables."""
