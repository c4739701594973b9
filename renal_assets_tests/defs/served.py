"""`renal ui` in a process of its own, and ways to ask it."""

import json
import os
import signal
import subprocess
import urllib.request
from contextlib import contextmanager, suppress

from renal_assets_tests.support import environment, ui_command, wait_for

REPOSITORY = {
    "repositoryName": "__repository__",
    "repositoryLocationName": "renal_assets.definitions",
}
SENSOR = REPOSITORY | {"sensorName": "launch_due_runs"}


class Ui:
    def __init__(self, study, port, log):
        self.study, self.port, self.log = study, port, log

    def get(self, path, data=None):
        address, kind = f"http://127.0.0.1:{self.port}{path}", {"Content-Type": "application/json"}
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(urllib.request.Request(address, data, kind)).read().decode()

    def ask(self, query, **variables):
        answer = self.get("/graphql", json.dumps({"query": query, "variables": variables}).encode())
        [data] = json.loads(answer)["data"].values()
        return data

    def is_up(self):
        with suppress(OSError):
            return self.ask("{version}")
        return False

    def asset(self, name, fields):
        node = f'assetNodeOrError(assetKey: {{path: ["{name}"]}})'
        return self.ask(f"{{{node} {{... on AssetNode {{{fields}}}}}}}")

    def unsynced(self):
        nodes = self.ask("{assetNodes {assetKey {path} staleStatus}}")
        return {node["assetKey"]["path"][0] for node in nodes if node["staleStatus"] == "STALE"}

    def partitions(self, name):
        found = self.asset(name, "partitionKeys staleStatusByPartition")
        return dict(zip(*found.values(), strict=True))

    @contextmanager
    def sensor(self):
        """It is paused at other times, so that no test sets it off."""
        started = self.ask(
            "mutation($s: SensorSelector!) {startSensor(sensorSelector: $s) "
            "{... on Sensor {sensorState {id}}}}",
            s=SENSOR,
        )
        try:
            yield
        finally:
            stop = "mutation($id: String!) {stopSensor(id: $id) {__typename}}"
            self.ask(stop, id=started["sensorState"]["id"])

    def launch(self, asset, config):
        selector = REPOSITORY | {"jobName": "fit_models", "assetSelection": [{"path": [asset]}]}
        return self.ask(
            "mutation($p: ExecutionParams!) {launchRun(executionParams: $p) "
            "{... on LaunchRunSuccess {run {id}}}}",
            p={"selector": selector, "runConfigData": {"ops": {asset: {"config": config}}}},
        )["run"]["id"]

    def statuses(self):
        runs = self.ask("{runsOrError(limit: 10) {... on Runs {results {id status}}}}")["results"]
        return {run["id"]: run["status"] for run in runs}

    def wait_for(self, condition):
        wait_for(condition, self.log)


@contextmanager
def serving(study):
    """It ends as in a power cut."""
    (command, port), path = ui_command(study), study.with_name("ui.log")
    with (
        path.open("w") as log,
        subprocess.Popen(
            command, stdout=log, stderr=log, env=environment(study), start_new_session=True
        ) as process,
    ):
        try:
            (ui := Ui(study, port, path)).wait_for(ui.is_up)
            yield ui
        finally:
            os.killpg(process.pid, signal.SIGKILL)
