"""The writing system of a character, from RE2's classes."""

from __future__ import annotations

import contextlib
import functools
import sys
from typing import Any

import numpy as np

from graphrt.ir import deadline
from graphrt.ir.declare import ArrayModule, op
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array

_UNKNOWN, _NOT_A_CODE = 103, -1
# The numbers that TensorFlow gives. A name without one has the next after the name before it.
_SCRIPTS = """
    Common Inherited Arabic Armenian Bengali Bopomofo Cherokee Coptic Cyrillic Deseret Devanagari
    Ethiopic Georgian Gothic Greek Gujarati Gurmukhi Han Hangul Hebrew Hiragana Kannada Katakana
    Khmer Lao Latin Malayalam Mongolian Myanmar Ogham Old_Italic Oriya Runic Sinhala Syriac Tamil
    Telugu Thaana Thai Tibetan Canadian_Aboriginal Yi Tagalog Hanunoo Buhid Tagbanwa Braille Cypriot
    Limbu Linear_B Osmanya Shavian Tai_Le Ugaritic Buginese=55 Glagolitic Kharoshthi Syloti_Nagri
    New_Tai_Lue Tifinagh Old_Persian Balinese Batak Brahmi=65 Cham Egyptian_Hieroglyphs=71
    Pahawh_Hmong=75 Old_Hungarian Javanese=78 Kayah_Li Lepcha=82 Linear_A Mandaic
    Meroitic_Hieroglyphs=86 Nko Old_Turkic Old_Permic Phags_Pa Phoenician Miao Vai=99 Cuneiform=101
    Carian=104 Tai_Tham=106 Lycian Lydian Ol_Chiki Rejang Saurashtra SignWriting Sundanese
    Meetei_Mayek=115 Imperial_Aramaic Avestan Chakma Kaithi=120 Manichaean Inscriptional_Pahlavi
    Psalter_Pahlavi Inscriptional_Parthian=125 Samaritan Tai_Viet Bamum=130 Lisu
    Old_South_Arabian=133 Bassa_Vah Duployan Elbasan Grantha Mende_Kikakui=140 Meroitic_Cursive
    Old_North_Arabian Nabataean Palmyrene Khudawadi Warang_Citi Mro=149 Nushu Sharada Sora_Sompeng
    Takri Tangut Anatolian_Hieroglyphs=156 Khojki Tirhuta Caucasian_Albanian Mahajani Ahom Hatran
    Modi Multani Pau_Cin_Hau Siddham Adlam Bhaiksuki Marchen Newa Osage Masaram_Gondi=175 Soyombo
    Zanabazar_Square Dogra Gunjala_Gondi Makasar Medefaidrin Hanifi_Rohingya Sogdian Old_Sogdian
    Elymaic Nyiakeng_Puachue_Hmong Nandinagari Wancho Chorasmian Dives_Akuru Khitan_Small_Script
    Yezidi Cypro_Minoan Old_Uyghur Tangsa Toto Vithkuqi Kawi Nag_Mundari
"""


@functools.cache
def _classes() -> list[tuple[int, Any]]:
    import re2

    options, classes, number = re2.Options(), [], -1
    options.log_errors = False
    for name, _, stated in (entry.partition("=") for entry in _SCRIPTS.split()):
        number = int(stated or number + 1)
        with contextlib.suppress(re2.error):  # its Unicode is older than the script
            classes.append((number, re2.compile(rf"\p{{{name}}}+", options)))
    return classes


@functools.cache
def _scripts_of_page(page: int) -> Array:
    """Of 256 code points."""
    scripts = np.full(256, _UNKNOWN, np.int32)
    if not 0xD8 <= page <= 0xDF:  # surrogates
        text = "".join(map(chr, range(page << 8, page + 1 << 8)))
        for number, pattern in _classes():
            for found in pattern.finditer(text):
                scripts[found.start() : found.end()] = number
    return scripts


@op("UnicodeScript", "input: int32", "output: int32")
class UnicodeScript:
    """The ICU number of each code point's script, or -1 for what is no code point."""

    def shape(self, codes: Known) -> Shape:
        return codes.shape

    def evaluate(self, xp: ArrayModule, codes: Array) -> Array:
        is_code = (codes >= 0) & (codes <= sys.maxunicode)
        pages = np.where(is_code, codes >> 8, 0)
        is_used = np.bincount(np.append(pages, 0)) > 0
        table = np.stack([*map(_scripts_of_page, deadline.checking(is_used.nonzero()[0].tolist()))])
        return np.where(is_code, table[is_used.cumsum()[pages] - 1, codes & 0xFF], _NOT_A_CODE)
