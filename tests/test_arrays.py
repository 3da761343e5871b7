import numpy as np
import pytest

from captioner.arrays import largest


@pytest.mark.parametrize("size", [3, 50, 1200, 6791])
def test_the_largest_are_those_that_sorting_finds(size):
    values = np.random.default_rng(size).standard_normal((5, 3, size), np.float32)
    values[0, 0, -1] = values[1, 0, :: size // 24 or 1] = 9  # after the table, and in one column
    top, places = largest(values, 12)
    assert np.array_equal(np.sort(top), np.sort(values)[..., -12:])
    assert np.array_equal(np.take_along_axis(values, places, -1), top)
    assert (np.diff(np.sort(places)) > 0).all()
