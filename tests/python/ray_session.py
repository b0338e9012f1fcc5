"""What test_ray.py runs inside its namespace."""

import runpy
import tempfile
from pathlib import Path

import numpy as np
import ray
from ray import train, tune
from ray.train.torch import TorchTrainer
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from tilemeans import KMeans
from tilemeans.ray import ReportCallback

X = np.random.default_rng(0).standard_normal((400, 3))
STORAGE = str(Path.cwd() / "storage")


def fit(k, *callbacks, max_iter=5):
    return KMeans(k, max_iter=max_iter, tol=0, random_state=0, callbacks=callbacks).fit(X)


def check_tune():
    def trial(config):
        fit(config["k"], ReportCallback({"loss": "inertia", "step": "iteration"}, frequency=2))

    results = tune.Tuner(
        trial,
        param_space={"k": tune.grid_search([6, 12])},
        tune_config=tune.TuneConfig(metric="loss", mode="min"),
        run_config=tune.RunConfig(storage_path=STORAGE, verbose=0),
    ).fit()
    assert results.num_errors == 0
    for result in results:
        # Five iterations, then the report that carries the last checkpoint.
        assert list(result.metrics_dataframe["step"]) == [1, 2, 3, 4, 5, 5]
        assert [metrics["step"] for _, metrics in result.best_checkpoints] == [2, 4, 5]
    best = results.get_best_result()
    assert best.config == {"k": 12}
    restored = ReportCallback.get_model(best.checkpoint)
    np.testing.assert_array_equal(restored.cluster_centers_, fit(12).cluster_centers_)


def check_train():
    def worker():
        def tag(metrics):
            return {**metrics, "stage": "fit"}

        rank = train.get_context().get_world_rank()
        k = 6 + rank
        # Rank 1 ends later than rank 0, and then sooner.
        thinned = ReportCallback("iteration", checkpoint_at_end=False, report_every=2)
        fit(k, thinned, max_iter=[3, 8][rank])
        reporter = ReportCallback("iteration", f"k{k}.safetensors", results_postprocessing_fn=tag)
        fit(k, reporter, max_iter=[5, 2][rank])

    class Record(train.UserCallback):
        def after_report(self, run_context, metrics, checkpoint):
            with open(Path(STORAGE, "reports"), "a") as log:
                print(metrics[0]["iteration"], file=log)

    result = DataParallelTrainer(
        worker,
        scaling_config=train.ScalingConfig(num_workers=2),
        run_config=train.RunConfig(storage_path=STORAGE, callbacks=[Record()]),
    ).fit()
    assert Path(STORAGE, "reports").read_text().split() == "2 3 1 2 3 4 5 5".split()
    assert result.metrics == {"iteration": 5, "stage": "fit"}
    assert [file.name for file in Path(result.checkpoint.path).iterdir()] == ["k6.safetensors"]
    restored = ReportCallback.get_model(result.checkpoint, "k6.safetensors")
    np.testing.assert_array_equal(restored.predict(X), fit(6).labels_)


def check_shared_fit():
    def worker():
        from torch import distributed

        rank = train.get_context().get_world_rank()
        batches = train.get_dataset_shard("rows").iter_batches()
        x = np.concatenate([np.stack(batch["data"]) for batch in batches])
        # Ray deals equal shards, in an order of its own.
        x = x[: len(x) - 70 * rank]
        # The last report, with the checkpoint, is due on rank 0 alone.
        reporter = ReportCallback(["iteration", "inertia"], report_every=3)
        shared = KMeans(6, max_iter=4, tol=0, random_state=0, callbacks=[reporter])
        shared.fit(x, group=distributed.group.WORLD)
        np.savez(Path(STORAGE, f"rank{rank}"), x=x, labels=shared.labels_)

    result = TorchTrainer(
        worker,
        datasets={"rows": ray.data.from_numpy(np.array_split(X, 4))},
        scaling_config=train.ScalingConfig(num_workers=2),
        run_config=train.RunConfig(storage_path=STORAGE),
    ).fit()
    parts = [np.load(Path(STORAGE, f"rank{rank}.npz")) for rank in range(2)]
    assert [len(part["x"]) for part in parts] == [200, 130]
    x, labels = (np.concatenate([part[name] for part in parts]) for name in ("x", "labels"))
    alone = KMeans(6, max_iter=4, tol=0, random_state=0).fit(x)
    assert result.metrics == {"iteration": 4, "inertia": alone.inertia_}
    restored = ReportCallback.get_model(result.checkpoint)
    assert restored.cluster_centers_.tobytes() == alone.cluster_centers_.tobytes()
    np.testing.assert_array_equal(labels, alone.labels_)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as sockets:
        ray.init(
            address="local",
            num_cpus=3,
            num_gpus=0,
            include_dashboard=False,
            object_store_memory=2**27,
            _node_ip_address="127.0.0.1",
            _temp_dir=sockets,
        )
        check_tune()
        check_train()
        check_shared_fit()
        runpy.run_path("example.py", run_name="__main__")
        ray.shutdown()
    Path("finished").touch()
