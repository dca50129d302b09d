"""What every kind of plugin has. `policy.py` has a class `Policy`, whose constructor takes the settings."""

from typing import Any

from wit_world import exports
from wit_world.exports.plugin import Configured, Manifest, Note, Severity
from wit_world.imports.types import Setting


class Settings:
    """The plugin's settings, and what it has to say about them."""

    def __init__(self, settings: list[Setting]) -> None:
        self.values = {setting.key: setting.value.strip() for setting in settings}
        self.configured = Configured(notes=[], used=[], needs=[])

    def text(self, key: str, default: str = "") -> str:
        self.configured.used.append(key)
        return self.values.get(key) or default

    def integer(self, key: str, default: int) -> int:
        text = self.text(key, str(default))
        try:
            return int(text)
        except ValueError:
            self.refuse(key, f'"{text}" is not a whole number')
            return default

    def table(self, key: str) -> dict[str, str]:
        """The settings whose keys start with `key` and a dot, by the rest of their keys."""
        self.configured.used.append(f"{key}.*")
        return {own.removeprefix(f"{key}."): self.text(own) for own in self.values if own.startswith(f"{key}.")}

    def refuse(self, key: str, message: str) -> None:
        self.configured.notes.append(Note(Severity.ERROR, key, message))

    def need(self, grant: str) -> None:
        """Declares a grant that the operator must give."""
        self.configured.needs.append(grant)


class BasePlugin(exports.Plugin):
    """The `plugin` interface. It holds the one instance of the policy."""

    policy_class: Any
    policy: Any

    def describe(self) -> Manifest:
        return Manifest(self.policy_class.version, "1.0.0", self.policy_class.summary, hadoop_prefixes=[])

    def configure(self, settings: list[Setting]) -> Configured:
        own = Settings(settings)
        BasePlugin.policy = self.policy_class(own)
        return own.configured
