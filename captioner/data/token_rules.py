"""What counts as one token, as observed of the tokenizer that pycocoevalcap runs.

Patterns are matched against a text's shape (see `shape_of`), which keeps them short. A repeat that
could read far and then fail is bounded, so that time stays linear on any input.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import cache, cached_property

_OTHER_LETTER, _MARK, _OTHER_DIGIT, _SYMBOL, _UNKNOWN = "é", "\u0301", "\u0660", "©", "\0"
_NAMED_IN_RULES = "\xa0\xad‘’‚‛“”„‟‹›«»‐‑–—―…£€¢¤₠¼½¾⅓⅔⁄\x80\x85\x91\x92\x93\x94\x96\x97"
_SYMBOLS = re.compile(
    "[\xa1-\xbf×÷\u037e\u0387\u0589\u05be\u05c0\u05c3\u05c6\u05f3\u05f4\u0600-\u0603\u0606-\u060c"
    "\u0614\u061b\u061e\u061f\u066a\u066d\u06d4\u0700-\u070d\u07f6-\u07f8\u0964\u0965\u0e3f\u0e4f"
    "\u1fbd\u2016\u2017\u2020-\u2023\u2030-\u2038\u203b\u203e-\u2042\u20a4\u2100-\u214f"
    "\u2155-\u215e\u2190-\u2bff\u3001\u3002\u3012\u30fb\uff01-\uff65\uffe0\uffe1\uffe5\uffe6]"
)
_RAISED, _LOWERED = "⁰¹²³⁴⁵⁶⁷⁸⁹", "₀₁₂₃₄₅₆₇₈₉"


def shape_of(text: str) -> str:
    """`text` with each character beyond ASCII replaced by one that stands for its kind."""
    return text if text.isascii() else "".join(map(_kind, text))


@cache
def _kind(character: str) -> str:
    if character.isascii() or character in _NAMED_IN_RULES + _RAISED + _LOWERED + "⁺⁻₊₋":
        return character
    if character > "\uffff":
        return _UNKNOWN
    if character.isalpha():
        return _OTHER_LETTER
    if character.isdecimal():
        return _OTHER_DIGIT
    if _SYMBOLS.match(character):
        return _SYMBOL
    if "\u02c2" <= character <= "\u0ecd" and unicodedata.category(character) in ("Mn", "Mc", "Sk"):
        return _MARK
    return " " if character.isspace() else _UNKNOWN


def _without_soft_hyphens(token: str) -> str:
    return token.replace("\xad", "")


class Rule:
    """Group 1 of `pattern` is the token. What follows it is only looked at, but adds length."""

    def __init__(
        self, token: str, then: str = "", spell: Callable[[str], str] = _without_soft_hyphens
    ) -> None:
        self._source, self.spell = f"({token})(?:{then})", spell

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """Compiled on first use, which plain words never come to."""
        return re.compile(self._source)


_SPELLINGS = {
    "(": "-LRB-", ")": "-RRB-", "[": "-LSB-", "]": "-RSB-", "{": "-LCB-", "}": "-RCB-",
    "£": "#", "€": "$", "¤": "$", "₠": "$", "\x80": "$", "¢": "cents",
    "¼": "1/4", "½": "1/2", "¾": "3/4", "⅓": "1/3", "⅔": "2/3",
    "&amp;": "&", "&lt;": "<", "&gt;": ">",
}  # fmt: skip
_UNBROKEN = str.maketrans({" ": "\xa0", "(": "-LRB-", ")": "-RRB-"})
_QUOTES = str.maketrans(
    dict.fromkeys("’›\x92", "'")
    | dict.fromkeys("‘‛‹\x91", "`")
    | dict.fromkeys("“«\x93", "``")
    | dict.fromkeys("”»\x94", "''")
)


def _respelled(token: str) -> str:
    return _SPELLINGS.get(token.lower(), token)


def _unbroken(token: str) -> str:
    return token.translate(_UNBROKEN)


def _plain_quotes(token: str) -> str:
    return token.replace("&apos;", "'").translate(_QUOTES)


def _plain_ampersands(token: str) -> str:
    return re.sub("(?i)&amp;", "&", token)


def _dropped(token: str) -> str:
    return ""


def _any_case(words: str) -> str:
    return "(?i:" + "|".join(map(re.escape, sorted(words.split(), key=len, reverse=True))) + ")"


def _capitalised(words: str) -> str:
    return f"(?=[A-Z]){_any_case(words)}"


# These may end a sentence, and keep their dot even before one more letter.
_CLOSING_ABBREVIATION = "|".join([
    _any_case(
        "al ala apr ariz assn aug bancorp bhd bldg blvd bros calif co colo conn corp cos ct dak "
        "dec ed.d esq est etc ext feb fla fri ga inc ind intl jan jr jul jun kan kans ky ltd mar "
        "md mich minn mo mon mont neb nev nov oct okla penn ph.d plc rd rt sep sept seq sq sr sys "
        "tel tenn thu thurs tue tues univ va vt wed wis wisc wyo"
    ),
    _capitalised("ark az del ill la mass miss ore pa tex wash"),
    "(?i:pp?t)[ye](?i:s)?",
])  # fmt: skip
_LEADING_ABBREVIATION = "|".join([
    _any_case(
        "adj adm adv alex assoc asst atty attys ave brig capt cf cie cmdr col comdr cpl dept det "
        "dr drs elec ens ft gen gov govs hon insp invt jos lieut lt maj messrs mlle mme mr mrs ms "
        "msgr mt natl pfc ph pres prof profs pvt rep reps rev sen sens sfc sgt spc st ste supt "
        "supts treas vs wm"
    ),
    "[Mm][ft][Gg]",
])  # fmt: skip
_BEFORE_NUMBER = _any_case("art ca fig figs no nos op pp prop")
_SENTENCE_OPENER = _capitalised(
    "a about according additionally after an as at but earlier he her here however if in it last "
    "many more mr. ms. now once one other our she since so some such that the their then there "
    "these they this we what when while yet you"
)

_LETTER = f"[A-Za-z{_OTHER_LETTER}]"
_ALNUM = rf"[A-Za-z{_OTHER_LETTER}\d]"
_ACCENTED = "&[aeiouAEIOU](?i:acute|grave|uml);"
_WORD_START = rf"(?:[A-Za-z{_OTHER_LETTER}{_MARK}\xad]|{_ACCENTED})"
_WORD_PART = rf"(?:[A-Za-z{_OTHER_LETTER}{_MARK}\xad\d]|{_ACCENTED})"
_WORD = rf"{_WORD_START}{_WORD_PART}*+(?:[.!?]{_WORD_START}{_WORD_PART}*+)*+"
_APOSTROPHE = "(?:['’\x92]|&apos;)"
_ANY_APOSTROPHE = "(?:['’\x92`‘‛\x91]|&apos;)"
_CLITIC = f"{_APOSTROPHE}(?i:[msd]|re|ve|ll)"
_NOT = f"[nN]{_ANY_APOSTROPHE}[tT]"
_INITIALS = r"[A-Za-z](?:\.[A-Za-z]){1,40}"
_PIECE = f"(?:[dDoOlL]{_ANY_APOSTROPHE}{_ALNUM})?{_ALNUM}+"
_COMPOUND = f"(?>{_PIECE}(?:[-_‐‑]{_PIECE})*)"
_DOTTED_COMPOUND = (
    rf"[A-Za-z0-9][A-Za-z0-9.,\xad]{{0,80}}+(?:-(?:{_INITIALS}\.|[A-Za-z0-9\xad]+))++"
)
_SLASHED_PIECE = "[A-Za-z0-9]++(?:-[A-Za-z]++){0,2}"
_FIRM = "[A-Z]++(?:(?:(?i:&amp;)|[+&])[A-Z]++)++"
_TAG_NAME = "[A-Za-z][A-Za-z0-9_:.-]{0,80}+"
_TAG_VALUE = """ {0,9}= {0,9}(?:'[^']{0,300}+'|"[^"]{0,300}+")"""
_TAG = (
    f"<(?:[!?][A-Za-z-][^>]{{0,300}}+|/{_TAG_NAME}"
    f"|{_TAG_NAME}(?: {{1,9}}{_TAG_NAME}(?:{_TAG_VALUE})?){{0,40}}+ {{0,9}}+/?) {{0,9}}+>"
)
_URL_END = r'[^ \t\n"<>|.!?(){},-]'
_URL_PATH = rf'(?:/[^ \t\n"<>|()]{{1,2000}}{_URL_END})?'
_MAIL_PART = r'[^ \t\n"<>|(){}.\xa0]{1,80}+'
_FILE_TYPE = _any_case(
    "bat bmp c cgi class cpp dll doc docx exe gif gz h htm html jar java jpeg jpg mov mp3 pdf php "
    "pl png ppt ps py sql tar txt wav x xml zip"
)
_GAP = r"[ \xa0]"
_EYE = r"[\^x=~<>'-]"

# Among matches of one length, the earliest rule wins.
RULES = (
    Rule(r"(?i:c\+\+|[cf]#)"),
    Rule("(?i:can)", "(?i:not)"),
    Rule("(?i:gon|wan)", "(?i:na)"),
    Rule("(?i:got)", "(?i:ta)"),
    Rule("(?i:lem|gim)", "(?i:me)"),
    Rule("'[tT]", "(?i:is|was)"),
    Rule(_TAG, spell=lambda tag: tag.replace(" ", "\xa0")),
    Rule("(?i:&(?:md|mdash|ndash|nbsp);)|&quot;|[–—―\x96\x97]", spell=_dropped),
    Rule("(?i:&(?:amp|lt|gt);)", spell=_respelled),
    Rule("&#[0-9]+;|(?i:&(?:ht|tl|ur|lr|qc|ql|qr|odq|cdq);)"),
    Rule(_WORD, _CLITIC),
    Rule(r"[A-Za-z\xad]*[A-MO-Za-mo-z]\xad*", _NOT),
    Rule(_WORD),
    # Words that keep an apostrophe.
    Rule(f"{_APOSTROPHE}(?:[nN]{_APOSTROPHE}|(?i:em|till?|cause|[2-9]0s))"),
    Rule("'[nN]", r"(?=\s)"),
    Rule("(?:[’\x92]|&apos;)[nN]"),
    Rule(f"(?i:dunkin|somethin|ol|[ldj]){_APOSTROPHE}"),
    Rule(f"[A-HJ-XZn]{_ANY_APOSTROPHE}{_LETTER}{{2,}}"),
    Rule(f"{_LETTER}+[aeiouyAEIOUY]{_ANY_APOSTROPHE}[aeiouA-Z]{_LETTER}*"),
    Rule(_any_case("cont'd. nor'easter c'mon e'er s'mores ev'ry li'l nat'l")),
    Rule(f"[oO]{_ANY_APOSTROPHE}[oO]"),
    Rule(f"[yY]{_APOSTROPHE}", _LETTER),
    # Addresses.
    Rule(rf'(?i:https?)://[^ \t\n"<>|(){{}}]{{1,2000}}{_URL_END}'),
    Rule(rf'(?i:www)\.(?:[^ \t\n"<>|.!?(){{}},]{{1,80}}+\.){{1,9}}[A-Za-z]{{2,4}}{_URL_PATH}'),
    Rule(rf"""(?:[^ \t\n"`'<>|!(){{}}$,-_]{{1,80}}+\.){{1,9}}(?i:com|net|org|edu){_URL_PATH}"""),
    Rule(rf'<?[A-Za-z0-9][^ \t\n"<>|(){{}}\xa0]{{0,80}}@(?:{_MAIL_PART}\.){{0,9}}{_MAIL_PART}>?'),
    Rule(f"@[A-Za-z_][A-Za-z_0-9]*|#{_WORD_START}+"),
    Rule(_CLITIC, "[^A-Za-z]", _plain_quotes),
    Rule(_NOT, "[^A-Za-z]", _plain_quotes),
    # Numbers and money.
    Rule(r"\d{1,2}[-/]\d{1,2}[-/]\d{2,4}"),
    Rule(r"[-+]?(?:\d*+(?:[.:,\xad]\d+)+|\d+)"),
    Rule(f"[⁺⁻₊₋]?(?:[{_RAISED}]+|[{_LOWERED}]+)"),
    Rule(r"(?:\d{1,4}[- \xa0])?\d{1,4}(?:\\?/|⁄)\d{1,4}", spell=_unbroken),
    Rule(r"(?i:-[lr][rcs]b-|pro-|anti-|s&p-500|s&ls)"),
    Rule(rf"{_SLASHED_PIECE}(?:\\?/{_SLASHED_PIECE}){{1,2}}"),
    Rule(r"[A-Z]*\$|#"),
    # Dots that stay.
    Rule("[A-Za-z]", rf"\.\s+(?:{_SENTENCE_OPENER}|{_TAG})\s"),
    Rule(rf"(?:{_CLOSING_ABBREVIATION})\.", "(?s:..?)"),
    Rule(rf"(?:{_INITIALS}|{_LEADING_ABBREVIATION}|[A-Za-z])\."),
    Rule(rf"{_BEFORE_NUMBER}\.", r"\s?\d"),
    Rule(f"{_APOSTROPHE}[0-9][0-9]", r"\s"),
    Rule(rf"{_WORD_PART}{{1,80}}+(?:\.{_WORD_PART}{{1,80}}+){{0,9}}\.{_FILE_TYPE}", r"[\s.?!,]"),
    *(Rule(rf"{word}\.", "[,;:]") for word in (_WORD, _COMPOUND, _DOTTED_COMPOUND)),
    Rule(rf"{_FIRM}\.", "[,;:]", _plain_ampersands),
    Rule(  # telephone numbers
        rf"(?:\([0-9]{{2,3}}\){_GAP}?|\+{{0,2}}(?:[0-9]{{2,4}}[- \xa0])?[0-9]{{2,4}}[- \xa0])"
        r"[0-9]{3,4}[- \xa0]?[0-9]{3,5}"
        r"|(?:\+{0,2}[0-9]{2,4}\.)?[0-9]{2,4}\.[0-9]{3,4}\.[0-9]{3,5}",
        spell=_unbroken,
    ),
    # Faces and punctuation.
    Rule(r"[<>]?[:;=][-o*']?[()DPdpO\\{@|\[\]]", "[^A-Za-z0-9]", _unbroken),
    Rule(rf"{_EYE}_{_EYE}|\({_EYE}[_.]?{_EYE}\)|\([\^x=~<>']-[\^x=~<>'`]\)", spell=_unbroken),
    Rule("-{5,}"),
    Rule(rf'-+|\.{{3,5}}|(?:\.{_GAP}){{2,4}}\.|[…\x85"]', spell=_dropped),
    Rule(r"@+|#+|_+|\*+|(?:\\\*){1,3}|[?!]+|<<|>>"),
    Rule(_DOTTED_COMPOUND),
    Rule(_COMPOUND),
    Rule(_FIRM, spell=_plain_ampersands),
    Rule(f"(?:[’\x92]|&apos;)(?i:[msd]|re|ve|ll)|{_NOT}", spell=_plain_quotes),
    Rule("''?|&apos;|[`‘’‚‛“”„‟‹›«»\x91-\x94]{1,2}", spell=_plain_quotes),
    Rule(f"[!-~£€¢¤₠\x80¼½¾⅓⅔⁄{_SYMBOL}]", spell=_respelled),
)

# Finds every text in which a rule may read past a space, and a few more.
CROSSES_SPACE = re.compile(r"[\d).<](?:(?<=<)|(?<=\.)\s+\S|\s\d)")

# The usual case, which needs no other rule: letters, and perhaps a comma or a sentence's dot.
PLAIN_WORD = re.compile(
    r"(?!(?i:cannot|gonna|wanna|gotta|lemme|gimme)\b)"
    rf"(?=[A-Za-z]++,?\s|(?=[A-Za-z]{{2,}}+\.\n)"
    rf"(?!(?:{_CLOSING_ABBREVIATION}|{_LEADING_ABBREVIATION})\.))([A-Za-z]+)[.,]?"
)
