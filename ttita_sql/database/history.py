"""Finds the model that a call means, and which of its versions fills each column."""

from dataclasses import dataclass

from ..errors import TtitaError, unknown
from .names import model_name, name_parts, quote
from .registry import Registry, Version
from .sessions import Call
from .sources import Origin, SourceName, search_path


@dataclass
class History:
    """The versions of a model that a call may use, oldest first. There are none before its first training."""

    registry: Registry
    name: str
    versions: list[Version]
    source: SourceName | None = None  # these two are set if the model goes by the name of the call's source
    origin: Origin | None = None

    @classmethod
    def find(cls, call: Call) -> "History":
        if "model" in call.arguments or "source" not in call.arguments:
            return cls._named(call)
        registry, source = Registry(call), SourceName(call)
        origins = source.origins()
        # A model may also be under the name as it was written: given by hand, or stored in format 1. A version
        # that does not say where it came from serves under that name only if no other table answers to it.
        written, is_only_one = model_name(call.source, call.database), len(source.namesakes) <= 1
        for origin in origins[:1] if "objects" in call.arguments else origins:
            for name in dict.fromkeys([origin.model, written]):
                accepted = (origin.identity, None) if name == origin.model or is_only_one else (origin.identity,)
                if versions := [each for each in registry.versions(name) if each.origin in accepted]:
                    return cls(registry, name, versions, source, origin)
        return cls(registry, origins[0].model, [], source, origins[0])

    @classmethod
    def _named(cls, call: Call) -> "History":
        """A bare name is looked up along the search path, as its table would be."""
        registry, given = Registry(call), call.arguments.get("model")
        if not isinstance(given, str) or not given.strip():
            raise TtitaError(f"A model's name must be a non-empty string, not {given!r}.")
        *qualifiers, bare = name_parts(given)
        on_path = [] if qualifiers else [quote(*entry, bare) for entry in search_path(call)]
        normalized = model_name(given, call.database)
        for name in dict.fromkeys([*(model_name(each, call.database) for each in on_path), given, normalized]):
            if versions := registry.versions(name):
                return cls(registry, name, versions)
        return cls(registry, normalized, [])

    def require(self, version: int | None = None) -> list[Version]:
        if not self.versions:
            stored = {each.model for each in self.registry.versions()}
            if self.name in stored:
                raise TtitaError(
                    f"Model {self.name!r} was trained on another table or file of that name. "
                    f"Train on this one, or apply that model with model := {self.name!r}."
                )
            hint = unknown("model", self.name, stored)
            raise TtitaError(f"{hint} ttita_train makes one in the current database ({self.registry.database!r}).")
        chosen = [each for each in self.versions if version in (None, each.version)]
        if not chosen:
            numbers = ", ".join(str(each.version) for each in self.versions)
            raise TtitaError(f"Model {self.name!r} has no version {version}. It has {numbers}.")
        return chosen

    def resolve(self, version: int | None, targets: list[str] | None) -> list[tuple[Version, list[str]]]:
        """The versions that fill these targets, or all of the model's, each with its share of them."""
        versions = self.require(version)
        versions[-1].require_intact()
        serving = serving_versions(versions)
        for name in targets or []:
            if name.lower() not in serving:
                raise self._no_target(name, versions)
        wanted = {name.lower() for name in targets or serving}
        parts = [
            (each, [name for name in each.targets if name.lower() in wanted and serving.get(name.lower()) is each])
            for each in versions
        ]
        return [(each, names) for each, names in parts if names]

    def _no_target(self, name: str, versions: list[Version]) -> TtitaError:
        for each in reversed(versions):
            if name.lower() in map(str.lower, each.targets):
                return TtitaError(
                    f"Model {self.name!r} no longer fills {name!r}: a later training excluded it, took it for a key or "
                    f"did not find it. Train it again, or ask for version := {each.version}."
                )
        return unknown(f"target of model {self.name!r} named", name, [t for each in versions for t in each.targets])


def serving_versions(versions: list[Version]) -> dict[str, Version]:
    """For each column in lower case, the newest version that has it as a target, unless a later one retired it."""
    serving: dict[str, Version] = {}
    for each in versions:
        for name in each.retired:
            serving.pop(name, None)
        serving |= {name.lower(): each for name in each.targets}
    return serving
