"""How far a model file may expand when it is read."""

# Honest files stay well below the ratio. Deflate alone can reach 1,000, and references to references any number.
_RATIO, _LEAST = 100, 2**22


def size_limit(file_size: int) -> int:
    """The most bytes that the contents of a file of this size may unpack to."""
    return max(_RATIO * file_size, _LEAST)
