"""Runs a loaded model on many batches, spread over two workers.

It needs the extra `cluster`. The model is sent to each worker once, and compiled there.
"""

import itertools
import tempfile

import numpy as np

import headrace as hr


def save_a_model(folder: str) -> None:
    random = np.random.default_rng(0)
    module = hr.Module()
    module.hidden = hr.Variable(random.normal(0, 0.1, (128, 256)), dtype=hr.float32)
    module.scores = hr.Variable(random.normal(0, 0.1, (256, 10)), dtype=hr.float32)

    @hr.function(input_signature=[hr.TensorSpec([None, 128], name="features")])
    def serve(features: hr.Tensor) -> dict[str, hr.Tensor]:
        return {"chances": hr.nn.softmax(hr.nn.relu(features @ module.hidden) @ module.scores)}

    hr.saved_model.save(module, folder, signatures=serve)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        save_a_model(folder)
        model = hr.load(folder)
    batches = np.random.default_rng(1).normal(size=(20, 256, 128)).astype(np.float32)

    with hr.cluster.connect({"worker": 2}) as cluster:
        results = []
        with hr.Executor(asynchronous=True):  # A call returns at once, so all workers are busy.
            for features, worker in zip(batches, itertools.cycle(cluster.workers)):
                with hr.device(worker.name):
                    results.append(model(features)["chances"])
        print(f"devices used: {len({result.device for result in results})}")
        chances = np.concatenate([result.numpy() for result in results])

    here = model(np.concatenate(batches))["chances"].numpy()
    print(f"rows: {len(chances)}")
    print(f"largest difference from this process: {np.abs(chances - here).max():.1e}")


if __name__ == "__main__":
    main()
