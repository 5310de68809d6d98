"""How tile sizes fit a CPU's vectors. Tiles of 15 and 16 differ widely in speed, but hardly in their logarithms."""

import numpy as np
from pydantic import BaseModel

COLUMNS_A_SIZE = 2


class AlignmentChoice(BaseModel):
    alignment: bool = False
    """Also read each tile size's largest power of two, in vectors, and whether that is all of the size."""


def alignment_columns(sizes: np.ndarray, lanes: int) -> np.ndarray:
    """`sizes` has a row of tile sizes for each row of the result. A size of 0 is padding, and gives zeros."""
    whole = np.maximum(sizes, 1).astype(np.int64)
    columns = [np.log2((whole & -whole) / max(lanes, 1)), 2.0 * (np.bitwise_count(whole) > 1)]
    return np.hstack([column * (sizes > 0) for column in columns], dtype=np.float32)
