import graphlib
import os
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import closing

import dagster as dg
import pytest

from renal_assets.defs.build import build_definitions
from renal_assets.defs.instance import UI_STARTED, home_for_dagster, open_instance
from renal_assets.defs.jobs import run_request
from renal_assets.defs.launcher import Launcher
from renal_assets.errors import StudyError
from renal_assets.methods.slides.steps import SLIDE_SCAN
from renal_assets.pipeline.catalog import steps_of
from renal_assets.pipeline.planner import Task
from renal_assets.pipeline.resolve import attempt_inputs, resolve_slide
from renal_assets.results.ledger import Attempts, editing_ledger
from renal_assets.results.store import Store
from renal_assets.steps.inventory import publish_inventory, take_inventory
from renal_assets.study.folder import Study
from renal_assets_tests.support import (
    REPOSITORY,
    EventLog,
    edit,
    failed_checks,
    instance_of,
    opened,
    published,
    put_slide,
    renal,
    rows,
    scores,
)


def sensor_says(study, instance):
    definitions = build_definitions(opened(study))
    with dg.build_sensor_context(instance, resources=definitions.resources) as context:
        return definitions.resolve_sensor_def("launch_due_runs")(context)


def schedule_ticks(study, instance):
    """Evaluate the schedule, and launch what it asks for. Gives whether that succeeded."""
    definitions = build_definitions(opened(study))
    with dg.build_schedule_context(instance, resources=definitions.resources) as context:
        if isinstance(definitions.resolve_schedule_def("watch_slides")(context), dg.SkipReason):
            return None
    job = definitions.resolve_job_def("refresh_inventory")
    return job.execute_in_process(instance=instance, raise_on_error=False).success


def test_the_asset_graph(fitted_toy):
    specs = build_definitions(Study.open(fitted_toy)).resolve_all_asset_specs()
    graph = {
        spec.key.to_user_string() + "[s]" * bool(spec.partitions_def): {
            dep.asset_key.to_user_string() for dep in spec.deps
        }
        for spec in specs
    }
    assert graph == {
        "slide_inventory": set(),
        "slide_scan[s]": {"slide_inventory"},
        "stain_reference": {"slide_scan"},
        "segmenter": set(),
        "segmentation[s]": {"slide_scan", "segmenter"},
        "structures[s]": {"slide_scan", "segmentation"},
        "cortex[s]": {"slide_scan", "segmentation", "structures"},
        "morphometry[s]": {"slide_scan", "segmentation", "structures", "cortex"},
        "tile_encoder": {"segmenter"},
        "normalized_tiles[s]": {"slide_scan", "stain_reference"},
        "tile_embeddings[s]": {"normalized_tiles", "tile_encoder"},
        "visual_dictionary": {"tile_embeddings", "cortex"},
        "tile_words[s]": {"tile_embeddings", "cortex", "visual_dictionary"},
        "glomerulus_crops[s]": {"structures", "stain_reference"},
        "glomerulus_encoder": {"structures"},
        "glomerulus_embeddings[s]": {"glomerulus_crops", "glomerulus_encoder"},
        "glomerulus_model": {"glomerulus_embeddings"},
        "glomerulus_scores[s]": {"glomerulus_embeddings", "glomerulus_model"},
        "patch_model": {"glomerulus_crops", "glomerulus_encoder"},
        "patch_scores[s]": {"glomerulus_crops", "patch_model"},
        "cluster_examples": {"glomerulus_scores", "patch_scores", "score_tables"},
        "patient_scores": {
            "tile_words",
            "glomerulus_scores",
            "patch_scores",
            "morphometry",
            "word_neighbours",
        },
        "word_neighbours[s]": {"tile_words"},
        "batch_effects": {"patient_scores", "clinical_data"},
        "slide_view[s]": {"slide_scan"},
        "report": {"association_tables", "cluster_examples", "slide_view"},
        "clinical_data": {"slide_inventory"},
        "analysis_cohort": {"patient_scores", "clinical_data", "slide_quality"},
        "slide_quality[s]": {"slide_scan", "segmentation", "structures", "cortex", "tile_words"}
        | {"normalized_tiles", "glomerulus_crops", "glomerulus_scores"},
        "serial_sections": {"cortex"},
        "score_tables": {
            "slide_quality",
            "serial_sections",
            "patient_scores",
            "clinical_data",
            "analysis_cohort",
            "batch_effects",
        },
        "clinical_associations": {"analysis_cohort", "batch_effects", "score_tables"},
        "outcome_predictions": {"analysis_cohort", "score_tables"},
        "cluster_ratings": {"slide_inventory"},
        "association_tables": {"clinical_associations", "outcome_predictions", "cluster_ratings"},
    }
    assert all(spec.description for spec in specs)

    group_of, after = {spec.key: spec.group_name for spec in specs}, defaultdict(set)
    for spec in specs:
        after[spec.group_name] |= {group_of[dep.asset_key] for dep in spec.deps} - {spec.group_name}
    order = list(graphlib.TopologicalSorter(after).static_order())
    assert (order[0], order[-4:]) == ("slides", ["cohort", "examples", "statistics", "report"])


def test_the_workspace_loads_without_the_heavy_libraries(fitted_toy):
    script = (
        "import sys, dagster; from renal_assets.definitions import defs;"
        "dagster.Definitions.validate_loadable(defs());"
        "print({'torch', 'sklearn', 'cv2', 'zarr', 'pandas'} & set(sys.modules))"
    )
    environment = os.environ | {"RENAL_STUDY": str(fitted_toy)}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"set()\n"
    assert "renal_assets.definitions" in (REPOSITORY / "workspace.yaml").read_text()
    packaged = REPOSITORY / "renal_assets" / "defs" / "dagster.yaml"
    assert (REPOSITORY / "dagster.yaml").read_text() == packaged.read_text()


def test_materializing_a_model_refits_only_when_the_run_config_says_so(toy):
    put_slide(toy / "slides" / "d.tif", seed=9)
    assert renal("run", toy) == 0
    before, log = scores(toy), EventLog(toy)
    job = build_definitions(opened(toy)).resolve_job_def("fit_models")
    with instance_of(toy) as instance:
        assert job.execute_in_process(instance=instance).success
        assert renal("run", toy) == 0
        assert (scores(toy), log.new_for_slides()) == (before, set())
        config = {"ops": {"toy_model": {"config": {"refit": True}}}}
        assert job.execute_in_process(config, instance=instance).success
    assert renal("run", toy) == 0
    assert rows(toy, "SELECT n_slides FROM models WHERE active AND k = 4") == [(4,)]


def test_a_restarted_ui_does_not_blame_a_slide_for_earlier_kills(toy, monkeypatch):
    put_slide(toy / "slides" / "d.tif", seed=9)
    study, task = opened(toy), Task(("slide_scan",), "d")
    publish_inventory(study, take_inventory(study))
    inputs = attempt_inputs(resolve_slide(study, "d"), SLIDE_SCAN)
    with editing_ledger(Store(toy), "d") as ledger:
        ledger.attempts[SLIDE_SCAN.name] = Attempts(inputs=inputs, count=3, last_at=time.time())
    with instance_of(toy) as instance:

        def launched():
            asked = sensor_says(toy, instance)
            return (
                {key.path[0] for run in asked for key in run.asset_selection}
                if isinstance(asked, list)
                else None
            )

        assert launched() == {"slide_quality"}  # of a slide that has failed
        job = build_definitions(study).resolve_job_def("refresh_inventory")
        instance.create_run_for_job(
            job, tags=run_request(steps_of(study), task).tags
        )  # never started
        assert launched() is None
        time.sleep(1)
        monkeypatch.setenv(UI_STARTED, str(time.time()))
        assert "slide_scan" in launched()


def test_telemetry_stays_off_in_a_folder_with_brackets(toy):
    assert "[" in toy.name
    with instance_of(toy) as instance:
        assert not instance.telemetry_enabled
    with (
        home_for_dagster(Store(toy)) as home,
        dg.DagsterInstance.from_config(str(home)) as instance,
    ):
        assert not instance.telemetry_enabled
    assert not home.parent.exists()
    assert (Store(toy).dagster_home / "dagster.yaml").exists()


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("dagster.yaml", "storage:\n\tsqlite: {}", "line 2"),
        ("dagster.yaml", "storage: {sqlite: {base_dir: {env: RENAL_UNSET}}}", "RENAL_UNSET"),
        ("history/runs.db", "damaged" * 1000, "not a database"),
    ],
    ids=["tab", "unset variable", "damaged database"],
)
def test_a_history_that_cannot_be_opened_says_why(file, text, cause, tmp_path):
    store = Store(tmp_path)
    (store.dagster_home / "history").mkdir(parents=True)
    (store.dagster_home / file).write_text(text)
    with pytest.raises(StudyError, match=cause) as refusal:
        open_instance(store)
    assert "dagster.yaml" in str(refusal.value)
    assert "site-packages" not in str(refusal.value)


def test_a_conflicting_row_fails_a_check_and_the_sensor_says_so(toy):
    with instance_of(toy) as instance:
        (toy / "slides.csv").write_text("slide_id,patient_id\na,a\nb,b\nc,c\nb,other\n")
        assert [schedule_ticks(toy, instance) for _ in range(2)] == [False, None]
        reason = "row 5, column slide_id: an earlier row says otherwise"
        assert reason in failed_checks(toy)["folder_readable", None]["found"]
        assert reason in sensor_says(toy, instance).skip_message

        (toy / "slides.csv").unlink()
        assert [schedule_ticks(toy, instance) for _ in range(2)] == [True, None]
        assert failed_checks(toy) == {}
        assert sensor_says(toy, instance).skip_message == "Everything is up to date."


@pytest.mark.parametrize("by", ["schedule", "run"])
def test_a_model_asset_shows_the_model_in_use_once_a_setting_is_taken_back(by, toy):
    def shown():
        event = instance.get_latest_materialization_event(dg.AssetKey("toy_model"))
        return event.asset_materialization.metadata["unspecified k"].value

    with instance_of(toy) as instance:
        edit(toy / "study.toml", "k = 4", "k = 8")
        job = build_definitions(opened(toy)).resolve_job_def("fit_models")
        assert job.execute_in_process(instance=instance).success
        assert shown() == 8
        edit(toy / "study.toml", "k = 8", "k = 4")
        assert not (schedule_ticks(toy, instance) if by == "schedule" else renal("run", toy))
        assert shown() == 4


def test_a_new_history_is_told_of_every_result(toy):
    old = EventLog(toy)
    old.seen.clear()
    told, before = old.new(), published(toy)
    (toy / "results" / "dagster").rename(toy / "old history")
    assert renal("run", toy) == 0
    old.seen.clear()
    assert (old.new(), published(toy)) == (told, before)


def test_a_refit_of_the_colours_releases_the_pinned_models_that_follow_them(study):
    put_slide(study / "slides" / "d.tif", seed=9)
    [(model,)] = rows(study, "SELECT DISTINCT model_id FROM scores")
    assert renal("model", "use", study, model) == 0
    with closing(Launcher(opened(study))) as launcher:
        launcher.launch(Task(("stain_reference",), refit=True))
    assert renal("run", study) == 0
    assert rows(study, "SELECT DISTINCT model_id FROM scores") != [(model,)]


def test_the_sensor_launches_nothing_for_a_file_that_is_still_being_copied(toy):
    edit(toy / "study.toml", "settle_seconds = 0", "settle_seconds = 3600")
    put_slide(toy / "slides" / "d.tif", seed=9)
    with instance_of(toy) as instance:
        assert schedule_ticks(toy, instance)
        assert isinstance(sensor_says(toy, instance), dg.SkipReason)
        edit(toy / "study.toml", "settle_seconds = 3600", "settle_seconds = 0")
        assert schedule_ticks(toy, instance)
        assert {run.partition_key for run in sensor_says(toy, instance)} == {"d"}
