import pytest

from jaxcovid.decoding import text_of


@pytest.mark.parametrize("word", ["肺炎", "é", "пневмония", "größe", "ذات الرئة", "Ã"])
@pytest.mark.parametrize("rows", [1, 400])
def test_valid_utf8_is_never_taken_for_windows_1252(word, rows):
    text = "path,label\n" + "".join(f"{n}.png,{word}\n{n}b.png,<b>=1+1</b>\n" for n in range(rows))
    assert text_of(text.encode()) == text


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_other_encodings_give_the_same_text(encoding):
    text = "path;label\r\nmüller.png;Épanchement\r\n"
    assert text_of(text.encode(encoding)) == text
