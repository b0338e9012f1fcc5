"""Models move between Python, the command line and files."""

import copy
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

from tilemeans import BadInput, InvalidArgument, IoError, KMeans


@pytest.fixture
def table(blobs, tmp_path):
    frame = pd.DataFrame(blobs * [1, 10, 100, 1, 1], columns=list("vwxyz"))
    frame.to_parquet(tmp_path / "rows.parquet", index=False)
    return frame


def test_pickle_and_file_keep_the_model(table, tmp_path):
    fitted = KMeans(5).fit(table)
    fitted.save(tmp_path / "model.safetensors")
    loaded = KMeans.load(tmp_path / "model.safetensors", n_threads=1)
    for twin in (pickle.loads(pickle.dumps(fitted)), copy.deepcopy(fitted), loaded):
        np.testing.assert_array_equal(twin.predict(table), fitted.labels_)
        assert (twin.n_clusters, list(twin.feature_names_in_)) == (5, list("vwxyz"))
    stored = load_file(tmp_path / "model.safetensors")["centroids"]
    np.testing.assert_array_equal(stored, fitted.cluster_centers_, strict=True)


def test_the_command_line_gives_the_same_file(table, tmp_path, kmeans_cli):
    KMeans(5, random_state=7).fit(table).save(tmp_path / "ours.safetensors")
    theirs = tmp_path / "theirs.safetensors"
    kmeans_cli("fit", tmp_path / "rows.parquet", "-k", 5, "--seed", 7, "--model", theirs)
    assert theirs.read_bytes() == (tmp_path / "ours.safetensors").read_bytes()


def test_the_command_line_predicts_with_our_model(table, tmp_path, kmeans_cli):
    fitted = KMeans(5).fit(table[list("zyxwv")])
    model, labels = tmp_path / "model.safetensors", tmp_path / "labels.npy"
    fitted.save(model)
    kmeans_cli("predict", tmp_path / "rows.parquet", "--model", model, "--labels", labels)
    np.testing.assert_array_equal(np.load(labels).ravel(), fitted.labels_)


def test_a_standardized_model_keeps_its_scaling(table, tmp_path, kmeans_cli):
    model, labels = tmp_path / "model.safetensors", tmp_path / "labels.npy"
    outputs = ["--model", model, "--labels", labels]
    kmeans_cli("fit", tmp_path / "rows.parquet", "-k", 5, "--standardize", *outputs)
    loaded = pickle.loads(pickle.dumps(KMeans.load(model)))
    np.testing.assert_array_equal(loaded.predict(table), np.load(labels).ravel())
    loaded.cluster_centers_[0, 0] += 1
    with pytest.raises(InvalidArgument, match="standardized"):
        loaded.predict(table)


def test_bad_files_raise_typed_errors(blobs, tmp_path):
    fitted, file = KMeans(2).fit(blobs), tmp_path / "model.safetensors"
    with pytest.raises(IoError, match="absent"):
        fitted.save(tmp_path / "absent" / "model.safetensors")
    fitted.save(file)
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(BadInput, match=r"model\.safetensors"):
        KMeans.load(file)


PAGES = "python", "migrating", "algorithms", "indexes", "examples"


@pytest.mark.parametrize(
    "page",
    ["README.md", *(f"docs/{name}.md" for name in PAGES)],
)
def test_documented_examples_run(page, checkout, tmp_path, run_python):
    (tmp_path / "data").symlink_to(checkout / "data")
    blocks = re.findall(r"^```python\n(.*?)^```", (checkout / page).read_text(), re.M | re.S)
    assert blocks
    # Ray's example runs in test_ray.py, away from the network.
    for block in (block for block in blocks if "tilemeans.ray" not in block):
        run_python(block)
