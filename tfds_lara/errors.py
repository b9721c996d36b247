"""The error that bad input raises, and the limits past which input is refused."""

MAX_FILE_BYTES = 64 * 2**30
MAX_COLUMNS = 4096
MAX_LINE_BYTES = 2**20
MAX_ANNOTATION_BYTES = 2**30
MAX_RECORD_BYTES = 3 * 2**29  # A record is one protocol buffer, which ends at 2 GiB.
MAX_CLASSES = 1024
MAX_EXPANSION = 500
# Small files may compress without limit: a constant column is harmless there.
FREE_EXPANSION_BYTES = 2**26


class InputError(ValueError):
    """Input that cannot be used. The message names the cause and is meant for the user."""
