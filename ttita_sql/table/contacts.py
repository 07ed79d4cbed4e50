"""Finds contact details and account numbers in text."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .values import matches

# These patterns run in both RE2 and Python, so they use only the syntax that the two share.
EMAIL = r"[^\s@<>(),;:\"]{1,64}@[^\s@<>(),;:\".]{1,63}(?:\.[^\s@<>(),;:\".!?]{1,63})+"
_PATH = r"[^\s<>\"]*[^\s<>\".,;:!?)]"
_HOST = r"\b(?:[a-z0-9-]{1,63}\.){1,8}"
LINK = rf"(?:(?:https?|ftp)://|www\.){_PATH}|{_HOST}(?-i:[a-z]{{2,6}})/{_PATH}"
DOMAIN = rf"{_HOST}(?-i:com|org|net|edu|gov|io|info|biz|co\.uk)\b"  # in capitals it is a product, such as ASP.NET
_HOUSE = r"[1-9][0-9]{0,4}[A-Za-z]?"
_PROPER = r"[A-ZÀ-Þ][a-zß-ÿ'-]+"
ADDRESS = (
    rf"\b{_HOUSE} (?:[a-z0-9.']+ ){{1,2}}(?:street|avenue|boulevard|blvd|ave|rd)\b|\bp\.? ?o\.? box [0-9]+"
    rf"|(?-i:\b{_HOUSE} (?:{_PROPER}\.? ){{1,3}}(?:St|Road|Lane|Ln|Drive|Dr|Way|Court|Ct|Place|Terrace|Close|Crescent)\b"
    rf"|{_PROPER} ?(?:[Ss]traße|[Ss]trasse|[Ss]tr\.|weg|gasse|platz|allee|straat|laan|gatan|vägen|vej) {_HOUSE}\b"
    rf"|\b{_HOUSE},? (?:[Rr]ue|avenue|boulevard|[Cc]hemin|[Ii]mpasse) (?:[a-z]{{1,3}}[ ']){{0,2}}{_PROPER}(?: {_PROPER})?"
    rf"|\b(?:Calle|Avenida|Rua|Via|Viale|Piazza) (?:[a-z]{{1,5}} ){{0,2}}{_PROPER}(?: {_PROPER})?,? {_HOUSE}\b)"
)
IBAN = r"(?-i:\b[A-Z]{2}[0-9]{2}(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b)"
NUMBER = r"\+?\(?[0-9０-９](?:[ ()./-]{0,3}[0-9０-９]){6,}|[0-9０-９]{6,}"
PATTERNS = {"email": EMAIL, "link": LINK, "domain": DOMAIN, "address": ADDRESS, "iban": IBAN, "number": NUMBER}
ANY_DETAIL = f"(?i){'|'.join(PATTERNS.values())}"
# ASCII word boundaries, as in RE2: a link may follow a Chinese character directly.
DETAIL = re.compile("(?i)" + "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in PATTERNS.items()), re.ASCII)

_YEAR = r"(?:1[5-9]|20)[0-9]{2}"
_DATE = rf"{_YEAR}[-/.][01]?[0-9][-/.][0-3]?[0-9]|[0-3]?[0-9][-/.][0-3]?[0-9][-/.]{_YEAR}"
EVERYDAY_NUMBER = re.compile(
    rf"(?:{_DATE})(?: ?- ?(?:{_DATE})| [0-9]{{1,2}})?"  # a date, a span of dates, or a date and its hour
    rf"|{_YEAR}(?:[ /-]+{_YEAR})+"
    r"|[0-9]{1,3}0{3,}|[0-9]+00? ?- ?[0-9]+(?:00|99)"  # a round amount, or a band of amounts
    r"|[0-9]+\.[0-9]+(?:[ /-]+[0-9]+\.[0-9]+)*"
    r"|[1-9][0-9]{0,2}(?:[ .]000)+|[1-9]0+(?:/[1-9]0+)+"
)
MACHINE_DRIVE = re.compile(r"(?:Hard|Wheel|Flash|Dis[ck]|State|Test) Drive$")
STANDARD = re.compile(r"\b(?:ISO|IEC|DIN|EN|BS|ANSI|ASTM|IEEE|RFC|CVE)[ -]$")
PERSONAL_NUMBER = re.compile(
    r"(?i)\b(?:account|acct|konto|card|call|phone|tel|mobile|fax|ssn|pin|door code)\b\D{0,12}$"
)
# The mailbox names of RFC 2142, and a few more that belong to a firm and not to a person.
ROLE_MAILBOX = re.compile(r"(?:info|marketing|sales|support|abuse|security|help|contact|service|billing|no-?reply)@")
# A number without a country code is tried in the countries with the most telephones.
PHONE_REGIONS = ("US", "GB", "DE", "FR", "IN", "CN", "JP", "BR", "RU", "ID", "MX")
MIN_PHONE_DIGITS = 9  # a shorter run of digits is a valid number somewhere, whatever it means
CARD_DIGITS = range(13, 20)


class Detail(NamedTuple):
    kind: str  # a key of PATTERNS, or 'name'
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def identity(self) -> str:
        """The same for every way of writing the detail."""
        return re.sub(r"\W", "", self.text) if self.kind in ("number", "iban") else self.text.lower()


def may_hold_details(texts: pa.Array) -> np.ndarray:
    """A quick look in Arrow, which spares most texts the closer one in Python."""
    hinted = matches(texts, r"[0-9０-９@/]|\.[A-Za-z]")  # the full pattern takes milliseconds to compile
    return matches(texts, ANY_DETAIL) if hinted.any() else hinted


def find_details(text: str) -> Iterator[Detail]:
    """What may be somebody's contact detail or number, to judge by its form alone."""
    for match in DETAIL.finditer(text):
        kind = str(match.lastgroup)
        if kind == "iban" and not is_iban(match[0]):
            numbers = re.finditer(NUMBER, match[0])  # a mistyped account number is still private
            yield from (Detail("number", number[0], match.start() + number.start()) for number in numbers)
        elif not (_is_everyday_number(match) if kind == "number" else MACHINE_DRIVE.search(match[0])):
            yield Detail(kind, match[0], match.start())


def personal_details(label: str) -> list[Detail]:
    """The details that cannot be an ordinary label's, as a product code or a shop's domain can."""

    def is_personal(detail: Detail) -> bool:
        if detail.kind != "number":
            return detail.kind != "domain"
        is_written_like_a_phone = not detail.text.isdigit() and (detail.text.startswith("+") or is_phone(detail.text))
        return is_written_like_a_phone or is_card(detail.text) or bool(PERSONAL_NUMBER.search(label[: detail.start]))

    return [detail for detail in find_details(label) if is_personal(detail)]


def _is_everyday_number(match: re.Match[str]) -> bool:
    """Dates, amounts, standards and lists of sizes are long, but identify nobody."""
    number, before, after = match[0], match.string[: match.start()][-8:], match.string[match.end() :][:1]
    if EVERYDAY_NUMBER.fullmatch(number) or STANDARD.search(before):
        return True
    parts = re.findall(r"[0-9]+", number)
    if len("".join(parts)) < MIN_PHONE_DIGITS and max(map(len, parts)) < 6:
        is_part_of_a_word = any(letter.isascii() and letter.isalpha() for letter in before[-1:] + after)
        if is_part_of_a_word or "/" in number or ("." in number and len(set(re.findall(r"\D", number))) > 1):
            return True  # 'pc2-6400 800mhz', '10/100/1000' and '32-24.5-32'
    is_rising_list = len(parts) >= 3 and all(
        int(a) < int(b) <= 2 * int(a) for a, b in pairwise(parts) if len(a + b) < 9
    )
    return is_rising_list and max(map(len, parts)) <= 3 and not number.startswith(("+", "0", "("))


def is_iban(text: str) -> bool:
    from stdnum import iban

    return bool(iban.is_valid(text, check_country=False))


def is_card(text: str) -> bool:
    from stdnum import luhn

    digits = re.sub(r"[ -]", "", text)
    return len(digits) in CARD_DIGITS and digits.isdigit() and bool(luhn.is_valid(digits))


def is_phone(text: str, regions: tuple[str, ...] = PHONE_REGIONS) -> bool:
    return next(_phone_types(text, regions), None) is not None


def is_public_contact(detail: Detail) -> bool:
    """Whether it is a firm's by its form: a mailbox such as support@, or a toll-free number."""
    from phonenumbers import PhoneNumberType

    if detail.kind == "email":
        return bool(ROLE_MAILBOX.match(detail.identity))
    return detail.kind == "number" and PhoneNumberType.TOLL_FREE in _phone_types(detail.text, PHONE_REGIONS)


def is_mobile(text: str) -> bool:
    from phonenumbers import PhoneNumberType

    return next(_phone_types(text, PHONE_REGIONS), None) == PhoneNumberType.MOBILE


def _phone_types(text: str, regions: tuple[str, ...]) -> Iterator[int]:
    """The number's type in each region where it is valid."""
    import phonenumbers

    if sum(map(str.isdigit, text)) < MIN_PHONE_DIGITS:
        return
    for region in regions:
        try:
            number = phonenumbers.parse(text, region)
        except phonenumbers.NumberParseException:
            continue
        if phonenumbers.is_valid_number(number):
            yield phonenumbers.number_type(number)
