"""Which words are personal names, from the lists that Faker keeps for some eighty countries and languages."""

import pkgutil
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from typing import NamedTuple

PLACE_LISTS = ("countries", "states", "provinces", "counties", "cities", "regions")
PLACE_LOCALES = ("en", "en_US", "en_GB", "en_CA", "en_AU", "en_IN", "de_DE", "es_ES", "pt_BR")
CALENDAR = (
    "january february march april may june july august september october november december "
    "jan feb mar apr jun jul aug sep oct nov dec monday tuesday wednesday thursday friday saturday sunday "
    "mon tue wed thu fri sat sun christmas easter autumn"
)
PLACE_PREFIXES = "san santa santo são saint st los las la le el de del new fort port mount lake"


class Lexicon(NamedTuple):
    """Everything in lower case."""

    given: frozenset[str]
    family: frozenset[str]
    common: frozenset[str]  # everyday English words, some of which are names too
    places: frozenset[str]  # whole names of places, some of which are people's too
    usual_given: frozenset[str]  # the short English lists, which few other words get into
    usual_family: frozenset[str]

    def is_usual_name(self, first: str, second: str) -> bool:
        return first in self.usual_given and second in self.usual_family and first not in self.common

    def is_name(self, word: str) -> bool:
        return word in self.given or word in self.family

    def is_only_name(self, word: str) -> bool:
        return self.is_name(word) and word not in self.common and word not in self.places


@cache
def lexicon() -> Lexicon:
    from faker.providers import color, geo, person
    from faker.providers.lorem.en_US import Provider as English

    locales = [module.name for module in pkgutil.iter_modules(person.__path__)]
    given = _listed("person", locales, ["first_names", "first_romanized_names"])
    family = _listed("person", locales, ["last_names", "last_romanized_names", "unisex_last_names"])
    common = {*English.word_list, *CALENDAR.split(), *(name.lower() for name in color.Provider.all_colors)}
    common.update(*English.parts_of_speech.values())
    places = _listed("address", PLACE_LOCALES, PLACE_LISTS) | {place[2].lower() for place in geo.Provider.land_coords}
    prefixes = set(PLACE_PREFIXES.split())
    usual_given, usual_family = (
        _listed("person", ["en_US", "en_GB"], [name]) for name in ("first_names", "last_names")
    )
    return Lexicon(given - prefixes, family - prefixes, frozenset(common), places, usual_given, usual_family)


def _listed(topic: str, locales: Iterable[str], lists: Iterable[str]) -> frozenset[str]:
    providers = [import_module(f"faker.providers.{topic}.{locale}").Provider for locale in locales]
    found = (getattr(provider, name, ()) for provider in providers for name in lists)
    entries = (entry for listed in found if isinstance(listed, tuple | list | dict) for entry in listed)
    return frozenset(entry.lower() for entry in entries if isinstance(entry, str))
