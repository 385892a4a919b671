"""Loads YAML settings that extend one another: scenarios, recipes and studies."""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pursuit_sim.config.schema import Settings, check_format, validate_settings
from pursuit_sim.config.yaml_parser import MAX_NESTING, parse_yaml
from pursuit_sim.utils.errors import InputError

MAX_FILE_BYTES = 256 * 1024
MAX_EXTENDS = 16


def read_mapping(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 1024} KB")
    data = parse_yaml(content, str(path))
    if not isinstance(data, dict):
        problem = "is empty" if data is None else "is not a set of `key: value` lines"
        raise InputError(f"{path} {problem}")
    return data


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Turn `key=value` words into a mapping of dotted keys to YAML values."""
    overrides = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not (equals and key.strip()):
            raise InputError(f"--set takes key=value, not {assignment!r}")
        overrides[key.strip()] = parse_yaml(value, f"--set {key}")
    return overrides


def _apply_override(data: Any, keys: list[str], value: Any) -> Any:
    """A copy of `data` with one value replaced. Numbers among the keys index lists."""
    if not keys:
        return value
    key, rest = keys[0], keys[1:]
    if isinstance(data, list):
        if not key.isdecimal() or int(key) >= len(data):
            raise InputError(f"there is no item `{key}` in a list of {len(data)}, counting from 0")
        return [
            _apply_override(old, rest, value) if i == int(key) else old
            for i, old in enumerate(data)
        ]
    section = data if isinstance(data, dict) else {}
    return {**section, key: _apply_override(section.get(key), rest, value)}


def _merge_layers(
    optional_sections: Collection[str], base: dict[str, Any], changes: dict[str, Any]
) -> dict[str, Any]:
    """Sections merge key by key. Anything deeper, such as a list or a mix, is replaced whole.

    An empty section changes nothing, but `null` removes one of the `optional_sections`.
    """
    merged = {**base, **changes}
    for key, value in changes.items():
        if value is None and key in optional_sections:
            continue
        if isinstance(base.get(key), dict) and isinstance(value, dict | None):
            merged[key] = {**base[key], **(value or {})}
    return merged


@dataclass(frozen=True)
class Catalogue[S: Settings]:
    """Finds one kind of settings by built-in name or by path."""

    kind: str
    model: type[S]
    directory: Path
    root: str  # the built-in that a file extends unless it names another
    format: int
    # Keys whose values name other settings. Such a path is relative to the file that holds it.
    references: Mapping[str, "Catalogue[Any]"] = field(default_factory=dict)
    # Rewrites a file's content, given its path, before the files of a chain are merged.
    resolve_layer: Callable[[dict[str, Any], Path], dict[str, Any]] | None = None
    optional_sections: Collection[str] = ()

    def list_names(self) -> list[str]:
        return sorted(path.stem for path in self.directory.glob("*.yaml"))

    def load(
        self,
        source: str | Path | S,
        overrides: Mapping[str, Any] | None = None,
        context: Any = None,
    ) -> S:
        if isinstance(source, str | Path):
            merge = functools.partial(_merge_layers, self.optional_sections)
            data = functools.reduce(merge, (data for _, data in self.read_layers(source)))
            origin = f"{self.kind} {source}"
        elif not overrides:
            return source
        else:
            data, origin = source.model_dump(mode="json"), self.kind
        for key, value in (overrides or {}).items():
            data = _apply_override(data, key.split(".")[:MAX_NESTING], value)
        return validate_settings(self.model, data, origin, context)

    def read_layers(self, source: str | Path) -> list[tuple[Path, dict[str, Any]]]:
        """Return the path and content of each file in the `extends` chain, the root first."""
        return self._read_chain(self._find_file(str(source), Path()), depth=0)

    def _find_file(self, source: str, relative_to: Path) -> Path:
        if source in self.list_names():
            return self.directory / f"{source}.yaml"
        path = relative_to / Path(source).expanduser()
        if not path.exists() or path.is_dir():
            raise InputError(
                f"no {self.kind} {str(path)!r}: give a YAML file or one of "
                + ", ".join(self.list_names())
            )
        return path

    def _resolve_reference(self, source: Any, directory: Path) -> Any:
        if isinstance(source, list):
            return [
                self._resolve_reference(item, directory) if isinstance(item, str) else item
                for item in source
            ]
        is_path = isinstance(source, str) and source not in self.list_names()
        return str(directory.absolute() / Path(source).expanduser()) if is_path else source

    def _read_chain(self, path: Path, depth: int) -> list[tuple[Path, dict[str, Any]]]:
        if depth > MAX_EXTENDS:
            raise InputError(
                f"{path}: `extends` forms a circle, or a chain of over {MAX_EXTENDS} files"
            )
        data = {"name": path.stem, **read_mapping(path)}
        check_format(data.get("format", 1), self.format, str(path))
        data["format"] = self.format  # the file may spell it 1.0 or "1"
        for key in self.references.keys() & data.keys():
            data[key] = self.references[key]._resolve_reference(data[key], path.parent)
        if self.resolve_layer:
            data = self.resolve_layer(data, path)
        if path == self.directory / f"{self.root}.yaml":
            return [(path, data)]
        parent = data.pop("extends", self.root)
        if not isinstance(parent, str):
            raise InputError(f"{path}: `extends` takes one name or path")
        return [*self._read_chain(self._find_file(parent, path.parent), depth + 1), (path, data)]
