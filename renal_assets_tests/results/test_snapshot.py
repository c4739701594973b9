import duckdb
import numpy as np
import pytest
import zarr

from renal_assets_tests.support import renal, rows


def test_scores_are_the_shares_of_the_tiles_table(fitted_study):
    counted = (
        "SELECT slide_id, count(*) FILTER (word = 2) / count(*), count(*) FROM tiles GROUP BY 1"
    )
    wide = rows(fitted_study, "SELECT biopsy_id, word_02, n FROM patient_histograms")
    assert wide == sorted(rows(fitted_study, counted))
    assert rows(fitted_study, "SELECT DISTINCT model_id FROM scores") == rows(
        fitted_study, "SELECT model_id FROM models WHERE active AND k = 4"
    )


def test_the_stores_open_with_plain_zarr(fitted_study):
    [(count, tiles, embeddings)] = rows(
        fitted_study, "SELECT n_tiles, tile_store, embedding_store FROM slides LIMIT 1"
    )
    tiles, embeddings = (zarr.open(fitted_study / path, mode="r") for path in (tiles, embeddings))
    assert (tiles.shape, embeddings.shape) == ((count, 64, 64, 3), (count, 512))
    assert tiles.shards[0] > 1
    assert tiles[:].std(axis=(1, 2, 3)).min() > 10
    assert np.linalg.norm(embeddings[:], axis=1).min() > 1


def test_the_file_is_read_only_and_in_the_old_storage_format(fitted_study):
    path = fitted_study / "results" / "renal.duckdb"
    assert path.stat().st_mode & 0o222 == 0
    [(tags,)] = rows(fitted_study, "SELECT tags FROM duckdb_databases() WHERE NOT internal")
    assert tags["storage_version"].startswith("v1.0.0")


def test_an_open_connection_blocks_nothing_and_sees_no_half_update(study):
    with duckdb.connect(study / "results" / "renal.duckdb", read_only=True) as analyst:
        (study / "slides" / "c.tif").unlink()
        assert renal("run", study) == 0
        assert analyst.sql("SELECT count(DISTINCT slide_id) FROM tiles").fetchall() == [(3,)]
    assert rows(study, "SELECT count(DISTINCT slide_id) FROM tiles") == [(2,)]


@pytest.mark.parametrize("sql", ["DROP TABLE scores", "SELECT nothing FROM scores"])
def test_a_query_that_cannot_run_is_an_error(sql, fitted_study):
    assert renal("sql", fitted_study, sql) == 2
