"""Copies the console's libraries from npm, as `vendor/packages.json` lists them. Run by `./dev vendor`.

The files stay as published, but for two things. Their imports of one another become relative, since the
console's policy allows no import map, and their pointers to source maps go, since the maps do not ship.
CodeMirror is a dozen large packages, so `codemirror/` beside this file makes one small module of them.
"""

import json
import re
import shutil
import subprocess
import tarfile
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

VENDOR = Path(__file__).parents[1] / "services/headrace_gateway/console/static/vendor"
MANIFEST = VENDOR / "packages.json"


def flat(name: str) -> str:
    return name.removeprefix("@").replace("/", "-")


def local_name(specifier: str) -> str:
    return flat(specifier) if specifier.endswith((".css", ".woff2")) else f"{flat(specifier)}.js"


def published(package: str, version: str) -> dict[str, bytes]:
    with TemporaryDirectory() as folder:
        command = ["npm", "pack", "--silent", "--ignore-scripts", f"{package}@{version}"]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        with tarfile.open(next(Path(folder).iterdir())) as archive:
            files = ((member.name.partition("/")[2], archive.extractfile(member)) for member in archive)
            return {name: file.read() for name, file in files if file}


def bundled(name: str) -> dict[str, bytes]:
    """One module of what that folder's `index.js` exports, and the licences of all that went into it."""
    with TemporaryDirectory() as scratch:
        folder = shutil.copytree(Path(__file__).with_name(name), Path(scratch, name))
        run = partial(subprocess.check_output, cwd=folder, encoding="utf-8")
        run(["npm", "install", "--silent", "--ignore-scripts", "--no-audit", "--no-fund"])
        module = run(["node_modules/.bin/esbuild", "index.js", "--bundle", "--minify", "--format=esm"])
        licenses = [
            f"{package} {version}\n\n{(folder / 'node_modules' / package / 'LICENSE').read_text()}"
            for package, version in json.loads((folder / "package.json").read_text())["dependencies"].items()
        ]
        return {f"{name}.js": module.encode(), f"{name}.LICENSE.txt": "\n\n".join(licenses).encode()}


def main() -> None:
    packages = json.loads(MANIFEST.read_text())
    specifiers = "|".join(re.escape(name) for entry in packages.values() for name in entry["files"])
    imports = re.compile(rf"""(\bfrom\s*)["']({specifiers})["']""")
    made = bundled("codemirror")
    for package, entry in packages.items():
        files = published(package, entry["version"])
        license_name = next(name for name in files if name.upper().startswith("LICENSE"))
        made[f"{flat(package)}.LICENSE.txt"] = files[license_name]
        for specifier, path in entry["files"].items():
            content = files[path]
            if path.endswith(".js"):
                text = imports.sub(lambda found: f'{found[1]}"./{local_name(found[2])}"', content.decode())
                content = re.sub(r"(?m)^//# sourceMappingURL=.*\n?", "", text).encode()
            made[local_name(specifier)] = content
    for old in set(VENDOR.iterdir()) - {MANIFEST}:
        old.unlink()
    for name, content in made.items():
        (VENDOR / name).write_bytes(content)


if __name__ == "__main__":
    main()
