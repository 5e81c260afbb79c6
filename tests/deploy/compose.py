"""docker-compose.yml as Compose itself reads it, which takes no Docker engine."""

import json
import os
import shutil
import subprocess

from tests.deploy.programs import ROOT, program


class Project:
    """A copy of the deployment's files, so that the checkout's own .env stays out of it."""

    def __init__(self, folder):
        self.folder, self.env_file = folder, folder / ".env"
        shutil.copy(ROOT / "docker-compose.yml", folder)
        shutil.copytree(ROOT / "deploy", folder / "deploy")

    def make_env(self):
        return subprocess.run(
            [self.folder / "deploy/make-env"], check=True, capture_output=True, text=True
        ).stdout

    @property
    def secrets(self):
        return dict(line.split("=", 1) for line in self.env_file.read_text().splitlines())

    def compose(self, *arguments):
        env = {"PATH": os.defpath, "HOME": self.folder, "DOCKER_HOST": f"unix://{self.folder}/absent.sock"}
        command = [program("docker-compose", 5), *arguments]
        return subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)

    def services(self, *profiles):
        result = self.compose(*(f"--profile={name}" for name in profiles), "config", "--format=json")
        assert (result.returncode, result.stderr) == (0, "")
        return json.loads(result.stdout)["services"]
