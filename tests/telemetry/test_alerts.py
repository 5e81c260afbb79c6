"""The shipped rules, dashboard queries and Prometheus's configuration, as its own promtool judges them."""

import configparser
import subprocess
from functools import partial

import pytest
import yaml

from headrace.telemetry import metrics
from headrace_cli.servers import debian
from headrace_cli.servers.programs import Package, find_or_install
from tests.telemetry import shipped

_PACKAGE = Package(
    "promtool", ("promtool",), r"version", partial(debian.install, ["prometheus"]), "prometheus"
)
RUN = 'kind="stream",id="c",name="shop"'
GB = 1 << 30


def status(name):
    return {f'status{{{RUN},status="{name}"}}': 1}


def of_run(**series):
    return {f"{name}{{{RUN}}}": value for name, value in series.items()}


# For each alert, the series at which it fires, then some at which it must not. A pair is a start and a step.
CASES = {
    "NotReporting": [{'healthy{role="stats"}': 1}, {'services{role="stats"}': 1}],
    "ServiceMissing": [{'services{role="writer"}': 0}, {'services{role="writer"}': 2}],
    "ServiceUnhealthy": [{'healthy{role="reader"}': 0}, {'healthy{role="reader"}': 1}],
    "LaneMemoryFull": [{"lane_memory_bytes{}": n, "lane_memory_limit_bytes{}": 100} for n in (95, 80)],
    "RunFailed": [status("FAILED"), status("STOPPED")],
    "RunRetrying": [of_run(retries_total=(0, 1)), of_run(retries_total=50)],
    "LagHigh": [
        of_run(lag_seconds=400) | status("RUNNING"),
        of_run(lag_seconds=200) | status("RUNNING"),
        of_run(lag_seconds=400) | status("PAUSED"),
    ],
    "RetainedLogHigh": [of_run(retained_log_bytes=11 * GB), of_run(retained_log_bytes=9 * GB)],
    "LogHeldAtRest": [
        of_run(checkpoint_age_seconds=30_000, retained_log_bytes=0) | status("STOPPED"),
        of_run(checkpoint_age_seconds=3_000, retained_log_bytes=0) | status("STOPPED"),
        of_run(checkpoint_age_seconds=30_000, retained_log_bytes=0) | status("RUNNING"),
        of_run(checkpoint_age_seconds=30_000) | status("PAUSED"),
    ],
    "CheckpointsStalled": [
        of_run(checkpoint_age_seconds=2000) | status("RUNNING"),
        of_run(checkpoint_age_seconds=1000) | status("RUNNING"),
        of_run(checkpoint_age_seconds=2000) | status("PAUSED"),
        of_run(checkpoint_age_seconds=2000, checkpoint_interval_seconds=3600) | status("RUNNING"),
    ],
    "RowsDropped": [of_run(dropped_rows_total=(0, 1)), of_run(dropped_rows_total=7)],
}


@pytest.fixture(scope="module")
def promtool():
    def run(*arguments):
        done = subprocess.run([programs.path("promtool"), *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    programs = find_or_install(_PACKAGE)
    return run


def _case(alert, series, *, fires):
    """Two instances report the same, and there must still be one alert."""
    inputs = [
        {
            "series": f'headrace_{name[:-1]}{"," * (name[-2] != "{")}job="{job}"}}',
            "values": "{}+{}x30".format(*value if isinstance(value, tuple) else (value, 0)),
        }
        for name, value in series.items()
        for job in "ab"
    ]
    firing = f'count(ALERTS{{alertname="Headrace{alert}",alertstate="firing"}})'
    expected = [{"labels": "{}", "value": 1}] * fires
    check = {"expr": firing, "eval_time": "30m", "exp_samples": expected}
    return {"interval": "1m", "input_series": inputs, "promql_expr_test": [check]}


def test_the_dashboard_and_the_rules_name_just_the_metrics_that_are_defined():
    defined = {each.name for each in vars(metrics).values() if isinstance(each, metrics.Metric)}

    assert shipped.metrics_named() == defined


def test_every_rule_has_its_cases():
    assert [rule["alert"] for rule in shipped.rules()] == [f"Headrace{name}" for name in CASES]


@pytest.mark.exhaustive
def test_each_alert_fires_once_when_it_should_and_else_not(promtool, tmp_path):
    tests = [
        _case(name, series, fires=at == 0) for name, all_ in CASES.items() for at, series in enumerate(all_)
    ]
    (file := tmp_path / "tests.yml").write_text(
        yaml.safe_dump({"rule_files": [str(shipped.FOLDER / "alerts.yml")], "tests": tests})
    )

    promtool("test", "rules", file)


@pytest.mark.exhaustive
def test_prometheus_takes_its_configuration_and_the_dashboards_queries(promtool, tmp_path):
    queries = [query.replace("$__rate_interval", "1m") for query in shipped.panel_queries()]
    rules = [{"record": f"panel{number}", "expr": query} for number, query in enumerate(queries)]
    (file := tmp_path / "panels.yml").write_text(
        yaml.safe_dump({"groups": [{"name": "all", "rules": rules}]})
    )

    promtool("check", "config", shipped.FOLDER / "prometheus.yml")
    promtool("check", "rules", file)


def test_grafana_neither_reports_nor_looks_for_updates():
    settings = configparser.ConfigParser()
    settings.read(shipped.FOLDER / "grafana" / "grafana.ini")

    for name in ("reporting_enabled", "check_for_updates", "check_for_plugin_updates"):
        assert not settings.getboolean("analytics", name)
