"""`values.yaml`: a plan as the Helm chart takes it."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from topology.formats.plan import APP_FOLDER, PLAN_FILE, Plan

VALUES_FILE = "values.yaml"
MAX_CARRIED_BYTES = 700_000
"""The chart puts the files into a ConfigMap, which holds one mebibyte."""

_HEADER = "# Written by `planner plan`. Keep your own settings in a second file, and give Helm both.\n"
_TOO_LARGE = (
    "# The plan's files do not fit into a ConfigMap: copy this folder into your image and set plan.imagePath.\n"
)


class _Dumper(yaml.SafeDumper):
    """Writes source files as blocks, so that a diff of two plans can be read."""


_Dumper.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else '"')
)


def write_values(
    folder: Path, plan: Plan, secrets: Sequence[str] = (), services: Mapping[str, bool] | None = None
) -> None:
    """Adds the values to a plan's folder, which must be complete otherwise.

    `secrets` names its withheld variables. `services` says of each service whether it is served on loopback only.
    """
    listed = [{"name": name, "loopbackOnly": is_local} for name, is_local in (services or {}).items()]
    programs = (folder / f"{group.name}.dq" for group in plan.groups)
    paths = sorted([folder / PLAN_FILE, *programs, *(folder / APP_FOLDER).rglob("*")])
    contents = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths if path.is_file()}
    fits = sum(map(len, contents.values())) <= MAX_CARRIED_BYTES
    values = {
        "plan": {
            "application": plan.application,
            "digest": hashlib.sha256(repr(contents).encode()).hexdigest()[:12],
            "groups": [{"name": group.name, "replicas": group.workers} for group in plan.groups],
            "secrets": list(secrets),
            **({"home": plan.home.group, "services": listed} if plan.home else {}),
            "files": [_carried(path, content) for path, content in contents.items()] if fits else [],
        }
    }
    text = yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
    (folder / VALUES_FILE).write_text(_HEADER + ("" if fits else _TOO_LARGE) + text, encoding="utf-8")


def _carried(path: str, content: bytes) -> dict[str, str]:
    """A file as text if that survives YAML and JSON byte for byte, and otherwise in base64."""
    text = content.decode(errors="replace")
    if text.encode() == content and text.replace("\n", "").replace("\t", "").isprintable():
        return {"path": path, "text": text}
    return {"path": path, "base64": base64.b64encode(content).decode()}
