"""The report's folder, in which only what has changed is written again."""

import base64
import functools
import gzip
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from renal_assets.results.files import write_atomically
from renal_assets.results.fingerprints import files_digest, fingerprint
from renal_assets.results.store import Store

PACKAGE = Path(__file__).parent
_INDEX = "contents.json"


@functools.cache
def design_digest() -> str:
    """Changes with this package and the methods' wording, so that an upgrade redraws the report."""
    own = [path for path in PACKAGE.rglob("*") if path.suffix in (".py", ".html", ".js", ".css")]
    return files_digest([*own, *PACKAGE.parent.glob("methods/*/wording.py")])


def is_complete(store: Store) -> bool:
    """Whether all that the last build wrote is still there."""
    names = _contents(root := store.root / "report")
    return bool(names) and all(os.path.exists(f"{root}/{name}") for name in names)


def _contents(root: Path) -> dict[str, str]:
    try:
        return dict(json.loads((root / _INDEX).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}


class Site:
    """Files and folders, each with a key of what it was made from.

    Attributes:
        written: The names of those that were made anew.
    """

    def __init__(self, store: Store, root: Path) -> None:
        self.root, self._store = root, store
        self.written: list[str] = []
        self._keys: dict[str, str] = {}
        self._before = _contents(self.root)
        if (self.root / f"{_INDEX}.busy").exists():  # a build was cut off, so no key holds
            self._before = dict.fromkeys(self._before, "")
        write_atomically(self.root / f"{_INDEX}.busy", b"")

    def keep(self, name: str, inputs: object, make: Callable[[Path], object]) -> Path:
        """Have `make` write the file or folder `name`, unless it was made from these inputs."""
        key, target = fingerprint(design_digest(), repr(inputs)), self.root / name
        if self._keys.get(name) != key and (self._before.get(name) != key or not target.exists()):
            with self._store.draft() as draft:
                make(draft / target.name)
                target.parent.mkdir(parents=True, exist_ok=True)
                if target.is_dir():
                    target.rename(draft / ".old")
                (draft / target.name).replace(target)
            self.written.append(name)
        self._keys[name] = key
        return target

    def write(self, name: str, text: str) -> None:
        self.keep(name, text, lambda path: path.write_text(text, encoding="utf-8"))

    def page(self, name: str, template: str, **values: Any) -> None:
        """Render a template, whose links start with `root`."""
        values["root"] = "../" * name.count("/")

        def render(path: Path) -> None:
            path.write_text(_templates().get_template(template).render(values), encoding="utf-8")

        self.keep(name, values, render)

    def finish(self) -> None:
        """Delete what an earlier build made and this one did not."""
        for path in (self.root / name for name in self._before.keys() - self._keys.keys()):
            if path.is_dir() and path.resolve().is_relative_to(self.root.resolve()):
                shutil.rmtree(path)
            elif path.resolve().is_relative_to(self.root.resolve()):
                path.unlink(missing_ok=True)
        write_atomically(self.root / _INDEX, json.dumps(self._keys).encode())
        (self.root / f"{_INDEX}.busy").unlink()


def script(name: str, data: object) -> str:
    """Data as JavaScript, since a page opened from disk cannot fetch JSON."""
    return (
        f"(window.renal ??= {{}})[{json.dumps(name)}] = "
        f"{json.dumps(data, separators=(',', ':'))};\n"
    )


def with_download(path: Path) -> None:
    """A page on disk may not save a file, only link to it, so its script is given a copy."""
    packed = base64.b64encode(gzip.compress(path.read_bytes(), 1, mtime=0)).decode()
    path.with_name(f"{path.name}.download.js").write_text(script("download", packed))


@functools.cache
def _templates() -> Any:
    import jinja2

    from renal_assets.report import wording

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(PACKAGE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: "" if value is None else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": wording.number,
        "p": wording.p_value,
        "limits": wording.with_limits,
    }
    environment.filters |= {"variable": wording.variable_title, "outcome": wording.outcome_title}
    environment.filters["horizon"] = wording.horizon_title
    environment.globals["measures"] = wording.MEASURES
    return environment
