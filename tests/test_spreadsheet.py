import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxcovid.spreadsheet import plain_cell, safe_cell


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", "  =1+1"])
def test_formulas_become_text(text):
    assert safe_cell(text) == "'" + text


@pytest.mark.parametrize("text", ["covid", "", "a=b", "'tis", "007", "<script>"])
def test_other_text_is_untouched(text):
    assert safe_cell(text) == text


@settings(max_examples=200)
@given(st.text("'=+-@ \ta", max_size=4))
def test_any_text_can_be_read_back(text):
    assert plain_cell(safe_cell(text)) == text
