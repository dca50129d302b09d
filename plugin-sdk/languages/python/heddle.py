"""What every kind of plugin has. `policy.py` has a class `Policy`, whose constructor takes the settings.

The class has a `version` and a `summary`, and may list in `hadoop_prefixes` the `yarn.` keys that it reads. The host's
functions are in `wit_world.imports`: `host` has the log and metrics, and `site` has data and local time.
"""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports.plugin import Configured, Manifest, Note, Severity
from wit_world.imports import host, site
from wit_world.imports.types import Setting

Parsed = TypeVar("Parsed")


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

    def file(self, key: str) -> str | None:
        """The text of the file in the config folder that `key` names, if it names one. Declares the grant `files`."""
        if not self.text(key):
            return None
        self.need("files")
        try:
            return host.setting_file(key)
        except Err as cause:
            self.refuse(key, str(cause.value))
            return None

    def warn(self, key: str, message: str) -> None:
        """Tells the operator of a setting that works but is suspect."""
        self.configured.notes.append(Note(Severity.WARNING, key, message))

    def refuse(self, key: str, message: str) -> None:
        self.configured.notes.append(Note(Severity.ERROR, key, message))

    def need(self, grant: str) -> None:
        """Declares a grant that the operator must give."""
        self.configured.needs.append(grant)


class Data(Generic[Parsed]):
    """What `heddle plugin data set NAME FILE` last gave, parsed once for each change."""

    def __init__(self, name: str, parse: Callable[[str], Parsed]) -> None:
        self.name, self.parse = name, parse
        self.version = 0
        self.parsed: Parsed | None = None

    def get(self) -> Parsed | None:
        """None while there is no such data."""
        version = site.data_version(self.name)
        if version != self.version:
            text = site.data(self.name)
            self.version, self.parsed = version, None if text is None else self.parse(text)
        return self.parsed


class BasePlugin(exports.Plugin):
    """The `plugin` interface. It holds the one instance of the policy."""

    policy_class: Any
    policy: Any

    def describe(self) -> Manifest:
        prefixes = list(getattr(self.policy_class, "hadoop_prefixes", []))
        return Manifest(self.policy_class.version, "1.0.0", self.policy_class.summary, prefixes)

    def configure(self, settings: list[Setting]) -> Configured:
        own = Settings(settings)
        BasePlugin.policy = self.policy_class(own)
        return own.configured
