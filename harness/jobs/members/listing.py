"""`models` and `plugins`. They import none of what they list."""

from dataclasses import dataclass

from cost_models.models import MODELS, listed_views


@dataclass(frozen=True)
class ListedModel:
    name: str
    description: str
    views: tuple[str, ...]
    origin: str


@dataclass(frozen=True)
class ListedPlugin:
    kind: str
    name: str
    description: str
    origin: str


def models() -> list[ListedModel]:
    """List the installed cost models.

    Returns:
        Each one's `name`, `description`, `origin` (`"built-in"` or `"entry point"`), and a built-in one's `views`.
    """
    return [ListedModel(entry.name, entry.description, listed_views(entry), entry.origin) for entry in MODELS.installed]


def plugins() -> list[ListedPlugin]:
    """List the installed models, views, spaces, searches, runtimes and log formats.

    Returns:
        Each one's `kind`, `name`, `description` and `origin` (`"built-in"` or `"entry point"`).
    """
    # Here, so that `models` need not wait for the other registries.
    from harness.jobs.members.contracts import KINDS

    entries = [entry for registry, _ in KINDS.values() for entry in registry.installed]
    return [ListedPlugin(entry.kind, entry.name, entry.description, entry.origin) for entry in entries]
