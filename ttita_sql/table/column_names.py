"""What a column's name suggests about its values. Each pattern is searched in `name_words(name)`."""

import re

IDENTIFIER = re.compile(
    r"(^| )(id|uuid|guid|key|rowid|rownames|ssn|iban|isbn|vin|passport|serial|mrn"
    r"|(account|acct|card|customer|cust|client|member|employee|emp|patient|invoice|order|row|serial|tracking|ticket"
    r"|passport|licen[cs]e|policy) ?(id|key|no|nr|num|number))$|(^| )(account|customer|client|patient|employee) code$"
)
# 'paid' and 'casino' end like this too, so the values must agree.
IDENTIFIER_ENDING = re.compile(r"(id|key|no|nr|num|number|nummer|n[uú]m[eé]ro|ref)$|^(id|n[uú]m[eé]ro) ")
CODE = re.compile(r"(^| )(zip|zipcode|postcode|postal|code|fips|sku|naics|sic|plz)$")
CONTACT = re.compile(
    r"(^| )(e ?mail|(tele)?phone|tel|mobile|fax|url|website|address|addr|street|ip|login|surname|forename"
    r"|(first|last|full|given|family|middle|maiden|nick|user|customer|client|patient|employee|contact|person|author"
    r"|reviewer|student|owner) ?name)( (line|no|number))?( ?[0-9])?$"
)
PERSON = re.compile(
    r"(^| )(author|customer|client|patient|employee|contact|person|owner|reviewer|user|by|doctor|physician|nurse"
    r"|passenger|manager|agent|teacher|student|player|driver|guest|member|assignee)( name)?$"
)
# Things that are often named after people.
THING = re.compile(
    r"(^| )(city|town|village|county|state|province|region|district|borough|neighbou?rhood|suburb|country|nation"
    r"|street|place|location|area|zone|site|station|airport|island|river|lake|park|school|college|university|hospital|store"
    r"|brand|make|manufacturer|model|product|item|company|firm|team|club|species|genus|variety|breed|colou?r|storm"
    r"|title|month|municipality|origin|destination)s?( name)?$"
)
QUANTITY = re.compile(
    r"price|cost|amount|total|sum|count\b|value|income|salary|wage|revenue|sales|profit|budget|balance|paid|gdp|gross"
    r"|\bpop|volume|size|bytes|area|weight|distance|mile|meter|reading|views|votes|time|date|duration|second"
    r"|easting|northing|\b[xy]$|^(n|num|number of) "
)


def name_words(name: str) -> str:
    """'CustomerID' and 'customer_id' both become 'customer id'."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
