"""A real `nomad agent -dev` that keeps to loopback and runs tasks with raw_exec."""

import json
import os
import signal
import subprocess
from contextlib import suppress

import httpx
import psutil

from headrace_cli.child import Child
from headrace_cli.ports import LOOPBACK, free_port
from headrace_cli.servers import account
from headrace_cli.stack.background import isolated_environment
from tests.deploy.programs import ROOT, program
from tests.support.waiting import wait_until

# The env_ fingerprinters would call cloud metadata addresses. Consul's client calls its address whatever the
# settings say, so that and the others' are sockets that do not exist.
_CONFIG = """
bind_addr = "{host}"
data_dir = "{folder}/agent"
log_level = "DEBUG"
disable_update_check = true
addresses {{ http = "{host}" rpc = "{host}" serf = "{host}" }}
advertise {{ http = "{host}" rpc = "{host}" serf = "{host}" }}
ports {{ http = {http} rpc = {rpc} serf = {serf} }}
consul {{
  address = "unix://{folder}/absent.sock"
  auto_advertise = false
  server_auto_join = false
  client_auto_join = false
}}
vault {{ enabled = false address = "unix://{folder}/absent.sock" }}
plugin "docker" {{ config {{ endpoint = "unix://{folder}/absent.sock" }} }}
plugin "raw_exec" {{ config {{ enabled = true }} }}
server {{ heartbeat_grace = "5m" }}
client {{
  network_interface = "lo"
  preferred_address_family = "ipv4"
  min_dynamic_port = 61000
  max_dynamic_port = 65000
  cpu_total_compute = 100000
  memory_total_mb = 100000
  options {{
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist" = "raw_exec"
  }}
  host_volume "headrace-nats" {{ path = "{folder}/nats" }}
  host_volume "headrace-postgres" {{ path = "{folder}/postgres" }}
}}
"""


class Nomad:
    """`with` runs the agent, which ends its tasks as it stops. The volumes are in `folder`."""

    def __init__(self, folder):
        self.folder, self._program = folder, program("nomad", 1)
        (folder / "agent").mkdir(mode=0o711)  # Nomad would close it to the tasks of other users.
        for volume in ("nats", "postgres"):
            (folder / volume).mkdir()
            account.hand_over(folder / volume)
        ports = {name: free_port() for name in ("http", "rpc", "serf")}
        config = folder / "agent.hcl"
        config.write_text(_CONFIG.format(folder=folder, host=LOOPBACK, **ports))
        url = f"http://{LOOPBACK}:{ports['http']}"
        # Tasks inherit this. A developer's own Nomad, Consul and Vault must stay out of it.
        kept = {
            name: value for name, value in isolated_environment().items() if name in ("PATH", "PYTHONPATH")
        }
        self._env = kept | {"HOME": os.fspath(folder), "NOMAD_ADDR": url, "CHECKPOINT_DISABLE": "1"}
        command = [self._program, "agent", "-dev", f"-config={config}"]
        self.child = Child("nomad", command, self._env, folder / "agent.log", stop_signal=signal.SIGINT)
        self._http = httpx.Client(base_url=f"{url}/v1", timeout=60, trust_env=False)

    def __enter__(self):
        def ready():
            with suppress(httpx.HTTPError):
                return [node["Status"] for node in self.get("/nodes")] == ["ready"]

        self.child.start()
        try:
            self.child.wait_until(ready)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._http.close()
        self.child.stop(patience=120)

    def get(self, path):
        return self._http.get(path).raise_for_status().json()

    def command(self, *arguments, stdin=None):
        result = subprocess.run(
            [self._program, *arguments], cwd=ROOT, env=self._env, input=stdin, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def put(self, job, **items):
        """Replace the job's Nomad variable."""
        self.command(
            "var", "put", "-force", "-in=json", f"nomad/jobs/{job}", "-", stdin=json.dumps({"Items": items})
        )

    def submit(self, file, **variables):
        flags = [f"-var={name}={value}" for name, value in ({"driver": "raw_exec"} | variables).items()]
        self.command("job", "run", "-detach", *flags, f"deploy/nomad/{file}.nomad.hcl")

    def wait_until_deployed(self, job, meanwhile=lambda: None):
        """Until Nomad has found every allocation of the job's newest version healthy."""
        version = self.get(f"/job/{job}")["Version"]

        def deployed():
            meanwhile()
            deployment = self.get(f"/job/{job}/deployment")
            if not deployment or deployment["JobVersion"] != version:
                return False
            assert deployment["Status"] != "failed", deployment["StatusDescription"]
            for each in self.get(f"/job/{job}/allocations"):
                for task in (each["TaskStates"] or {}).values():
                    said = [event["DisplayMessage"] for event in task["Events"] or ()]
                    assert not task["Failed"], said
                    assert "Not Restarting" not in said
            return deployment["Status"] == "successful"

        wait_until(deployed, 600)

    def running(self, job):
        """The group of each running allocation, by its ID."""
        allocations = self.get(f"/job/{job}/allocations")
        return {each["ID"]: each["TaskGroup"] for each in allocations if each["ClientStatus"] == "running"}

    def addresses(self, service):
        return [f"{each['Address']}:{each['Port']}" for each in self.get(f"/service/{service}")]

    def settings(self, name):
        """The values that the running tasks have for a variable."""
        found = set()
        for process in psutil.Process(self.child.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                found.add(process.environ().get(name))
        return found - {None}

    def task_output(self):
        logs = sorted(self.folder.glob("agent/alloc/*/alloc/logs/*.std*"))
        return "\n".join(
            f"{log}:\n{text[-3000:]}" for log in logs if log.is_file() and (text := log.read_text())
        )
