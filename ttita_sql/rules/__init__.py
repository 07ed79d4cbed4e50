"""Finding, parsing and applying lookups, formulas and bounds."""

from .deriving import Derived
from .finding import find_rules
from .lookups import Evidence
from .rule_set import Rules

__all__ = ["Derived", "Evidence", "Rules", "find_rules"]
