"""The dashboard and the alert rules that are shipped."""

import json
import re
from pathlib import Path

import yaml

FOLDER = Path(__file__).parents[2] / "deploy" / "telemetry"


def rules():
    return [
        rule
        for group in yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"]
        for rule in group["rules"]
    ]


def panel_queries():
    panels = json.loads((FOLDER / "grafana" / "dashboards" / "headrace.json").read_text())["panels"]
    return [target["expr"] for panel in panels for target in panel["targets"]]


def metrics_named():
    return set(re.findall(r"headrace_\w+", " ".join([*panel_queries(), *(rule["expr"] for rule in rules())])))
