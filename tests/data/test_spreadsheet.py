import pytest

from captioner.data.spreadsheet import protect, unprotect


@pytest.mark.parametrize("cell", ["=1+1", "+a", "-a", "@a", "\ta", "\ra", "  =1", "'=1", "''=1"])
def test_a_formula_is_made_text_and_comes_back(cell):
    assert protect(cell) == f"'{cell}"
    assert unprotect(protect(cell)) == cell


@pytest.mark.parametrize("cell", ["", "a = b", "'tis a cat", "'", "0.5"])
def test_other_text_is_left_alone(cell):
    assert protect(cell) == unprotect(cell) == cell
