"""`renal ui`, with Dagster's real daemon and webserver. The tests share one study."""

import http.client
import shutil

import pytest

from renal_assets.defs.instance import live_runs
from renal_assets.pipeline.planner import plan
from renal_assets.pipeline.resolve import resolve_study
from renal_assets.results.store import Store
from renal_assets_tests.defs.served import SENSOR, serving
from renal_assets_tests.support import (
    PLAIN_REPORT,
    TOY,
    EventLog,
    edit,
    instance_of,
    new_study,
    opened,
    put_slide,
    renal,
    rows,
    scores,
    statuses,
)
from renal_assets_tests.support import SETTINGS as WORD_SETTINGS

SETTINGS = WORD_SETTINGS.replace("['words']", "['words', 'glomeruli', 'toy']")
SETTINGS += "cron = '0 0 1 1 *'\n[compute]\nhung_minutes = 0.05\n"


@pytest.fixture(scope="module")
def ui(fitted_study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ui")
    study = shutil.copytree(fitted_study, folder / "it's a [study]", symlinks=True)
    new_study(study, SETTINGS, (*PLAIN_REPORT, TOY))
    assert renal("run", study) == 0
    with serving(study) as ui:
        with ui.sensor():
            ticks = "query($s: SensorSelector!) {sensorOrError(sensorSelector: $s) "
            ticks += "{... on Sensor {sensorState {ticks {skipReason}}}}}"
            ui.wait_for(lambda: "up to date" in str(ui.ask(ticks, s=SENSOR)))
        ui.said_when_idle = ui.log.read_text()
        yield ui


def test_it_is_quiet_when_idle(ui):
    assert len(ui.said_when_idle.splitlines()) == 1, ui.said_when_idle


def test_only_its_own_pages_get_in(ui):
    port = ui.port

    def status(method, path, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        body = b'{"query": "{version}"}' if method == "POST" else None
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method, path, body, {"Content-Type": "application/json"} | headers)
        return connection.getresponse().status

    own, proxy = (
        f"http://127.0.0.1:{port}",
        {"Host": "renal.example", "Origin": "https://renal.example"},
    )
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec_WebSocket_Version": "13"}
    upgrade |= {"Sec_WebSocket_Key": "A" * 22 + "==", "Sec_WebSocket_Protocol": "graphql-ws"}
    for method, more, success in (("POST", {}, 200), ("GET", upgrade, 101)):
        for allowed in ({}, {"Origin": own}, proxy):
            assert status(method, "/graphql", **more, **allowed) == success
        for origin in ("http://other.example", "null", f"http://127.0.0.1:{port + 1}"):
            assert status(method, "/graphql", Origin=origin, **more) == 403
        rebound = {"Host": f"other.example:{port}", "Origin": f"http://other.example:{port}"}
        assert status(method, "/graphql", **more, **rebound) == 403
    assert status("GET", "/graphql?query=%7Bversion%7D") == 403
    assert (
        status("GET", "/server_info", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="script") == 403
    )
    assert status("GET", "/", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document") == 200
    assert status("GET", "/report/") == 200
    assert status("GET", "/report/", **rebound) == 403
    for origin, expected in ((own, 422), ("http://other.example", 403), ("null", 403)):
        for route in ("slides/a", "names/m/word_01", "ratings/m"):
            assert status("POST", f"/report/api/{route}", Origin=origin) == expected
    assert status("GET", "/report/../renal.duckdb") == 404


def test_the_link_on_the_report_leads_to_it_and_it_tells_of_an_added_method(ui):
    entries = "assetMaterializations(limit: 1) {metadataEntries {... on UrlMetadataEntry {url}}}"
    [event] = ui.asset("report", entries)["assetMaterializations"]
    [link] = filter(None, event["metadataEntries"])
    page = ui.get(link["url"])
    for text in ("<h3>Shades", "Shade 4", "its share of the tissue", "colours at their quantiles"):
        assert text in page


def test_an_asset_shows_its_table(ui):
    columns = "... on TableSchemaMetadataEntry {schema {columns {name type description}}}"
    found = ui.asset(
        "tile_words", f"kinds metadataEntries {{label {columns} ... on TextMetadataEntry {{text}}}}"
    )
    shown = {entry["label"]: entry for entry in found["metadataEntries"]}
    assert (found["kinds"], shown["dagster/table_name"]["text"]) == (["duckdb"], "tiles")
    assert [tuple(c.values()) for c in shown["dagster/column_schema"]["schema"]["columns"]] == rows(
        ui.study,
        "SELECT column_name, data_type, comment FROM duckdb_columns() "
        "WHERE table_name = 'tiles' AND column_name != 'slide_id' ORDER BY column_index",
    )


def test_a_setting_puts_the_dictionary_and_what_follows_out_of_date(ui):
    assert ui.unsynced() == set()
    edit(ui.study / "study.toml", "k = 4", "k = 8")
    unsynced, partitions = ui.unsynced(), ui.partitions("tile_words")
    edit(ui.study / "study.toml", "k = 8", "k = 4")
    assert unsynced >= {"visual_dictionary", "tile_words", "patient_scores", "report"}
    assert not unsynced & {"stain_reference", "tile_embeddings", "cortex", "clinical_data"}
    assert partitions == dict.fromkeys("abc", "STALE")
    assert ui.unsynced() == set()


def test_a_backfill_over_a_slide_with_no_glomeruli_succeeds(ui):
    def status():
        query = "{partitionBackfillsOrError {... on PartitionBackfills {results {status}}}}"
        return ui.ask(query)["results"][0]["status"]

    log, entries = EventLog(ui.study), "metadataEntries {... on TextMetadataEntry {text}}"
    ui.ask(
        'mutation {launchPartitionBackfill(backfillParams: {partitionNames: ["a"], '
        'assetSelection: [{path: ["glomerulus_crops"]}]}) {__typename}}'
    )
    ui.wait_for(lambda: status() != "REQUESTED")
    assert (status(), log.new()) == ("COMPLETED_SUCCESS", {("glomerulus_crops", "a")})
    assert set(ui.partitions("glomerulus_crops").values()) == {"FRESH"}
    events = ui.asset("glomerulus_crops", f"assetMaterializations(limit: 1) {{{entries}}}")
    assert "nothing to score" in str(events)


def test_a_dropped_file_is_scored_and_the_others_stay_synced(ui):
    study, before, events = ui.study, scores(ui.study), EventLog(ui.study)
    put_slide(study / "slides" / "d.tif", seed=9)
    (study / "results" / "inventory.json").unlink()  # so that the first look waits for no schedule
    with ui.sensor():
        ui.wait_for(lambda: ui.partitions("toy_counts").get("d") == "FRESH")
    assert "score_tables" in ui.unsynced()
    assert renal("run", study) == 0  # beside the sensor's run, which it finishes
    ui.wait_for(lambda: not ui.unsynced())
    assert statuses(study)["d"] == "ok"
    new = events.new()
    assert {slide for _, slide in new} == {"d", None}
    assert not {"stain_reference", "visual_dictionary"} & {asset for asset, _ in new}
    assert scores(study)[: len(before)] == before
    assert ui.partitions("slide_scan") == dict.fromkeys("abcd", "FRESH")


def test_a_terminated_refit_leaves_the_old_model(ui):
    sets, fault = (ui.study / "models" / "sets.json").read_bytes(), ui.study / "fit.fault"
    fault.write_text("spin")
    run = ui.launch("toy_model", {"refit": True})
    ui.wait_for(lambda: not fault.read_text())
    ui.ask("mutation($id: String!) {terminateRun(runId: $id) {__typename}}", id=run)
    ui.wait_for(lambda: ui.statuses()[run] in ("CANCELED", "FAILURE"))
    assert (ui.study / "models" / "sets.json").read_bytes() == sets
    assert plan(resolve_study(opened(ui.study)), retry_before=0) == []


def test_a_hung_run_is_ended(ui):
    (ui.study / "fit.fault").write_text("hang")
    run = ui.launch("toy_model", {"refit": True})
    ui.wait_for(lambda: "did nothing for" in ui.log.read_text())
    with instance_of(ui.study) as instance:
        ui.wait_for(lambda: live_runs(instance, Store(ui.study)) == [])
    assert ui.statuses()[run] == "FAILURE"
