"""Follows deploy/Dockerfile without Docker: a folder is the root, and a bare Python the base image."""

import json
import os
import re
import shlex
import shutil
import subprocess
from string import Template

from headrace_cli.servers import account
from tests.deploy.programs import ROOT, program

_OUR_FOLDERS = re.compile(r"(?<![\w/.])(?=/opt/|/var/lib/headrace)")
# What lets pip reach its index from this machine.
_NETWORK = re.compile(r"PIP_.*|SSL_CERT_.*|REQUESTS_CA_BUNDLE|(https?|no)_proxy", re.IGNORECASE)


def stages():
    """The instructions of each stage, as pairs of a word and the rest."""
    found = []
    for line in (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", "").splitlines():
        if line and not line.startswith("#"):
            word, rest = line.split(" ", 1)
            if word == "FROM":
                found.append([])
            found[-1].append((word, rest))
    return found


class Image:
    """Once built, it has the last stage's `env`, `workdir`, `entrypoint` and `healthcheck`."""

    def __init__(self, folder):
        self.folder, self.root = folder, folder / "root"

    def placed(self, text):
        """With the image's paths moved below our root."""
        return _OUR_FOLDERS.sub(str(self.root), text)

    def build(self):
        for stage in stages():
            for word, rest in stage:
                getattr(self, f"_{word.lower()}")(self.placed(rest))
        return self

    def _from(self, rest):
        base, _, name = rest.partition(" AS ")
        version, slim = re.fullmatch(r"python:(3\.\d+)(-slim)?-\w+", base).groups()
        if self.root.exists():
            self.root.rename(self.folder / self._stage)
        self._stage, self.workdir, self.options = name, self.root, {}
        (self.root / "bin").mkdir(parents=True)
        (self.root / "bin/python").symlink_to(program("python", version))
        # The slim image has no compiler, and here no other program either.
        self.env = {"PATH": f"{self.root}/bin"}
        if not slim:
            self.env = {name: value for name, value in os.environ.items() if _NETWORK.fullmatch(name)}
            self.env["PATH"] = f"{self.root}/bin:{os.defpath}"

    def _env(self, rest):
        self.env |= dict(Template(pair).substitute(self.env).split("=", 1) for pair in shlex.split(rest))

    _arg = _env

    def _workdir(self, rest):
        self.workdir /= rest
        self.workdir.mkdir(parents=True, exist_ok=True)

    def _copy(self, rest):
        flags = dict(re.findall(r"--(\w+)=(\S+)", rest))
        *sources, destination = (word for word in rest.split() if not word.startswith("--"))
        target = self.workdir / destination
        for source in sources:
            if "from" in flags:
                earlier = self.folder / flags["from"] / os.path.relpath(source, self.root)
                shutil.copytree(earlier, target, symlinks=True)
            elif (ROOT / source).is_dir():
                shutil.copytree(ROOT / source, target, ignore=shutil.ignore_patterns(*ignored()))
            else:
                shutil.copy(ROOT / source, target)
        if "chown" in flags:
            for path in (target, *target.rglob("*")):
                account.hand_over(path)

    def _run(self, rest):
        subprocess.run(["/bin/sh", "-c", rest], cwd=self.workdir, env=self.env, check=True, umask=0o022)

    def _user(self, rest):
        """Only root can become another user, and anyone else is unprivileged already."""
        self.options = {name: value for name, value in account.process_options().items() if name != "cwd"}

    def _healthcheck(self, rest):
        self.healthcheck = json.loads(rest.partition(" CMD ")[2])

    def _entrypoint(self, rest):
        self.entrypoint = json.loads(rest)

    def _cmd(self, rest):
        self.cmd = json.loads(rest)

    def _expose(self, rest):
        """It only documents."""


def ignored():
    """The names that .dockerignore keeps out at any depth."""
    return re.findall(r"^\*\*/(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
