"""How an array's bytes lie in a 2-D texture, for fragment shaders: 16 to a texel, row after row."""

from fusegl.limits import TEXEL, Limits

_WIDTH = 2048  # that every device allows


def grid(nbytes: int, limits: Limits) -> tuple[int, int]:
    """The width, a power of two, and the rows that are used.

    Pixels are shaded in small squares, so even a short array takes up to four rows.
    """
    texels = max(1, -(-nbytes // TEXEL))
    width = min(_WIDTH, limits.side, _power_of_two(-(-texels // 4)))
    width = max(width, _power_of_two(-(-texels // limits.side)))
    return width, -(-texels // width)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
