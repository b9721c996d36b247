"""Where the time went: minutes, counts and cycles. No I/O."""
