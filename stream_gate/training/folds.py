"""The assignment of training examples to cross-validation folds."""

import zlib

FOLD_COUNT = 4


def get_fold(group: str) -> int:
    """Return the cross-validation fold of `group`, such as a site."""
    return zlib.crc32(group.encode(errors="replace")) % FOLD_COUNT
