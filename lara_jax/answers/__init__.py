"""Learning from a few answers: what to ask, and what the answers say about all other time."""
