import os
import subprocess
import sys
import time

import dagster as dg
import pytest

from renal_assets.defs.build import build_definitions
from renal_assets.defs.ingestion import launch_due_runs
from renal_assets.defs.instance import UI_STARTED, home_for_dagster, live_runs, open_instance
from renal_assets.defs.jobs import run_request
from renal_assets.defs.resources import StudyResource
from renal_assets.errors import StudyError
from renal_assets.methods.slides.steps import SLIDE_SCAN
from renal_assets.pipeline.planner import Task
from renal_assets.pipeline.resolve import attempt_inputs, resolve_slide
from renal_assets.results.ledger import Attempts, editing_ledger
from renal_assets.results.store import Store
from renal_assets.steps.inventory import publish_inventory, take_inventory
from renal_assets.study.folder import Study
from renal_assets_tests.support import (
    REPOSITORY,
    EventLog,
    instance_of,
    put_slide,
    renal,
    rows,
    scores,
)


def test_the_asset_graph(fitted_study):
    specs = build_definitions(Study.open(fitted_study)).resolve_all_asset_specs()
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
        "report": {"association_tables", "slide_view"},
        "clinical_data": {"slide_inventory"},
        "analysis_cohort": {"patient_scores", "clinical_data"},
        "serial_sections": {"cortex"},
        "score_tables": {
            "serial_sections",
            "patient_scores",
            "clinical_data",
            "analysis_cohort",
            "batch_effects",
        },
        "clinical_associations": {"analysis_cohort", "batch_effects", "score_tables"},
        "outcome_predictions": {"analysis_cohort", "score_tables"},
        "association_tables": {"clinical_associations", "outcome_predictions", "cluster_examples"},
    }
    assert all(spec.description for spec in specs)


def test_the_workspace_loads_without_the_heavy_libraries(fitted_study):
    script = (
        "import sys, dagster; from renal_assets.definitions import defs;"
        "dagster.Definitions.validate_loadable(defs());"
        "print({'torch', 'sklearn', 'cv2', 'zarr'} & set(sys.modules))"
    )
    environment = os.environ | {"RENAL_STUDY": str(fitted_study)}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"set()\n"
    assert "renal_assets.definitions" in (REPOSITORY / "workspace.yaml").read_text()
    packaged = REPOSITORY / "renal_assets" / "defs" / "dagster.yaml"
    assert (REPOSITORY / "dagster.yaml").read_text() == packaged.read_text()


def test_materializing_a_model_refits_only_when_the_run_config_says_so(study):
    put_slide(study / "slides" / "d.tif", seed=9)
    assert renal("run", study) == 0
    before, log = scores(study), EventLog(study)
    job = build_definitions(Study.open(study)).resolve_job_def("fit_models")
    with instance_of(study) as instance:
        assert job.execute_in_process(instance=instance).success
        assert renal("run", study) == 0
        assert (scores(study), log.new_for_slides()) == (before, set())
        config = {"ops": {"visual_dictionary": {"config": {"refit": True}}}}
        assert job.execute_in_process(config, instance=instance).success
    assert renal("run", study) == 0
    assert rows(study, "SELECT n_slides FROM models WHERE active AND k = 4") == [(4,)]


def test_a_killed_run_gives_up_its_slot(study):
    put_slide(study / "slides" / "d.tif", seed=9)
    script = (
        "import os, sys; from renal_assets.cli.main import main;"
        "from renal_assets.methods.words import embedding;"
        "embedding.process_tiles = lambda *_: os.kill(os.getpid(), 9); main(sys.argv[1:])"
    )
    assert subprocess.run([sys.executable, "-c", script, "run", study]).returncode == -9
    with instance_of(study) as instance:
        assert instance.get_runs(limit=1)[0].status.value == "STARTED"
        assert live_runs(instance, Store(study)) == 0
        assert instance.get_runs(limit=1)[0].status.value == "FAILURE"


def test_a_restarted_ui_does_not_blame_a_slide_for_earlier_kills(study, monkeypatch):
    put_slide(study / "slides" / "d.tif", seed=9)
    opened, task = Study.open(study), Task(("slide_scan",), "d")
    publish_inventory(opened, take_inventory(opened))
    inputs = attempt_inputs(resolve_slide(opened, "d"), SLIDE_SCAN)
    with editing_ledger(Store(study), "d") as ledger:
        ledger.attempts[SLIDE_SCAN.name] = Attempts(inputs=inputs, count=3, last_at=time.time())
    with instance_of(study) as instance:

        def slides_launched():
            resources = {"study": StudyResource(root=str(study))}
            with dg.build_sensor_context(instance, resources=resources) as context:
                asked = launch_due_runs(context)
            return {run.partition_key for run in asked} if isinstance(asked, list) else None

        assert slides_launched() == {None}  # the tables, in which it has failed
        job = build_definitions(opened).resolve_job_def("refresh_inventory")
        instance.create_run_for_job(job, tags=run_request(task).tags)  # never started
        assert slides_launched() is None
        time.sleep(1)
        monkeypatch.setenv(UI_STARTED, str(time.time()))
        assert slides_launched() == {"d"}


def test_telemetry_stays_off_in_a_folder_with_brackets(study):
    assert "[" in study.name
    with instance_of(study) as instance:
        assert not instance.telemetry_enabled
    with (
        home_for_dagster(Store(study)) as home,
        dg.DagsterInstance.from_config(str(home)) as instance,
    ):
        assert not instance.telemetry_enabled
    assert not home.parent.exists()
    assert (Store(study).dagster_home / "dagster.yaml").exists()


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
