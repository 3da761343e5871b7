import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from captioner.data.tokenizer import cased_tokens, tokenize

# What pycocoevalcap 1.2 gives. ~ stands for U+00A0 inside one token.
OBSERVED = {
    "A Man's DOG; the dogs' bowls": "a man 's dog the dogs bowls",
    "don't can't won't ain't shouldn't've": "do n't ca n't wo n't ai n't should n't 've",
    "I'm we're he'll she'd IT'S": "i 'm we 're he 'll she 'd it 's",
    "dont cant thats dunno outta kinda": "dont cant thats dunno outta kinda",
    "cannot gonna wanna gotta lemme gimme": "can not gon na wan na got ta lem me gim me",
    "'tis 'twas 'em 'til y'all": "'t is 't was 'em 'til y' all",
    "ma'am o'clock O'Neil d'oeuvres": "ma'am o'clock o'neil d'oeuvres",
    "rock'n'roll, mac n' cheese": "rock 'n' roll mac n cheese",
    "1950's 1950s '50s '99": "1950 's 1950s '50s '99",
    "man’s man' s man´s": "man 's man s man ´ s",
    "t-shirt 3-year-old 3.5-inch U.S.-made": "t-shirt 3-year-old 3.5-inch u.s.-made",
    "pre- and -post well--known": "pre and post well known",
    "a --- b ---- c ----- d – e — f": "a b c ----- d e f",
    "-5 5-10 +3 2-1/2": "-5 5-10 +3 2-1/2",
    "and/or w/o 24/7 tv/vcr/dvd red/white-striped": "and/or w/o 24/7 tv/vcr/dvd red/white-striped",
    "w/ a/b/c/d": "w / a/b/c / d",
    "1 1/2 or ½ or 1½": "1~1/2 or 1/2 or 1 1/2",
    "3.5 1,000 .5 5. 3:30pm 10am 10a.m.": "3.5 1,000 .5 5 3:30 pm 10am 10a m.",
    "$5.00 50% #1 US$5": "$ 5.00 50 % # 1 us$ 5",
    "£5 €5 5¢ ¥5 ₹5 72°F": "# 5 $ 5 5 cents ¥ 5 5 72 ° f",
    "2x4 4th 3D 5ft 5'10\"": "2x4 4th 3d 5ft 5 10",
    "(555) 123-4567 or 12 345 6789": "-lrb-555-rrb-~123-4567 or 12~345~6789",
    "Mr. St. ave. etc. U.S. T.V. a.m.": "mr. st. ave. etc. u.s. t.v. a.m.",
    "No. 5 no. five US. Wash. wash.": "no. 5 no five us wash. wash",
    "plan B. The end of plan b. yy": "plan b the end of plan b. yy",
    "cat.A dog cat!a cat,a cat;a": "cat.a dog cat!a cat a cat a",
    "cat., dog.; bird.:": "cat. dog. bird.",
    "dog.. cat... x . . . y … z": "dog cat x y z",
    "wow!! what?! ok!": "wow !! what ?! ok",
    '"a" “b” «c» „d': "a b c „ d",
    "(red) [blue] {green}": "-lrb- red -rrb- -lsb- blue -rsb- -lcb- green -rcb-",
    ":) ;-) :D ^_^ <3": ":-rrb- ;--rrb- :d ^_^ < 3",
    "AT&T B&W M&M's at&t A&w": "at&t b&w m&m 's at & t a & w",
    "Q&amp;A M&amp;Ms": "q&a m&m s",
    "&amp; &lt; &gt; &quot; &apos; &nbsp; &#39;": "& < > &#39;",
    "<UNK> </s> <b>bold</b> <red car>": "<unk> </s> <b> bold </b> <red~car>",
    "**bold** ### snake_case _a |||": "** bold ** ### snake_case _ a | | |",
    "@user #hashtag me@mail.com foo.jpg C++ C#": "@user #hashtag me@mail.com foo.jpg c++ c#",
    "see https://example.com/a?b=1.": "see https://example.com/a?b=1",
    "colour grey theatre": "colour grey theatre",
    "CAFÉ Straße İstanbul ΟΔΟΣ": "café straße i̇stanbul οδος",
    "一只猫 坐在 垫子上。": "一只猫 坐在 垫子上 。",
    "кот बिल्ली แมวน้ำ ﬁsh cafe\u0301": "кот बिल्ली แมวน้ำ ﬁsh cafe\u0301",
    "a 🐶 dog🐶 ❤️ ★ ™ x²": "a dog ❤ ★ ™ x ²",
    "a\tb\xa0c\u200bd\u2009e\u3000f\0g\ufeffh": "a b c d e f g h",
    "ta\xadble t\u2010shirt t\u2011shirt": "table t\u2010shirt t\u2011shirt",
    "the letter A.": "the letter a.",
}


@pytest.mark.parametrize(("text", "expected"), OBSERVED.items(), ids=range(len(OBSERVED)))
def test_tokens_are_those_of_pycocoevalcap(text, expected):
    assert tokenize(text) == [token.replace("~", "\xa0") for token in expected.split()]


@pytest.mark.parametrize("end", ["\n", "\r", "\r\n", "\v", "\f", "\x85", "\u2028", "\u2029"])
def test_a_line_end_is_a_space(end):
    assert tokenize(f"a dog{end}runs") == ["a", "dog", "runs"]


def test_capitals_can_be_kept():
    assert cased_tokens("McDonald's in NYC, U.S.") == ["McDonald", "'s", "in", "NYC", "U.S."]


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.text("aAn't1/2.- <>()\xa0é&;\n") | st.text())
def test_tokens_are_whole_and_agree_but_for_case(text):
    tokens = tokenize(text)
    assert tokens == [token.lower() for token in cased_tokens(text)]
    assert all(token and " " not in token for token in tokens)
