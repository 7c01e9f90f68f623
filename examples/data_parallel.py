"""Trains on two workers, each with half of every batch, and survives the death of one.

It needs the extra `cluster`. It kills a worker itself, to show the recovery.
"""

import os
import signal
import tempfile

import numpy as np

import headrace as hr

STEPS, SAVE_EVERY, KILL_AT, BATCH = 40, 10, 25, 64


def batch(step: int) -> tuple[np.ndarray, np.ndarray]:
    """Points, and whether each is inside a circle. A step always gets the same ones."""
    points = np.random.default_rng(step).uniform(-1, 1, (BATCH, 2)).astype(np.float32)
    return points, ((points**2).sum(1, keepdims=True) < 0.6).astype(np.float32)


class Network(hr.Module):
    def __init__(self) -> None:
        random = np.random.default_rng(0)
        self.first = hr.Variable(random.normal(0, 1, (2, 16)), dtype=hr.float32)
        self.bias = hr.Variable(random.normal(0, 1, 16), dtype=hr.float32)
        self.second = hr.Variable(random.normal(0, 0.3, (16, 1)), dtype=hr.float32)

    @hr.function
    def train(self, points: hr.Tensor, labels: hr.Tensor, is_parallel: bool) -> None:
        with hr.GradientTape() as tape:
            logits = hr.nn.relu(points @ self.first + self.bias) @ self.second
            loss = hr.reduce_mean(hr.nn.sigmoid_cross_entropy_with_logits(labels, logits))
        gradients = tape.gradient(loss, self.variables)
        if is_parallel:  # One exchange for all of them.
            gradients = hr.collective.all_reduce(gradients, "mean")
        for variable, gradient in zip(self.variables, gradients, strict=True):
            variable.assign_sub(0.5 * gradient)


def train_from_checkpoint(workers: list, folder: str, kill_at: int | None = None) -> list:
    """Trains to the end from the last checkpoint, if there is one. Gives the weights."""
    device = hr.ParallelDevice([worker.name for worker in workers])
    with device:
        network = Network()
    done = hr.Variable(0)
    checkpoint = hr.train.Checkpoint(network=network, done=done)
    checkpoint.restore(hr.train.latest_checkpoint(folder))
    print(f"starting at step: {int(done)}")
    for step in range(int(done), STEPS):
        if step == kill_at:
            os.kill(workers[1].pid, signal.SIGKILL)
        points, labels = (device.pack(np.split(each, 2)) for each in batch(step))
        with device:
            network.train(points, labels, is_parallel=True)
        if done.assign_add(1) % SAVE_EVERY == 0:
            checkpoint.save(os.path.join(folder, "network"))
    return [weight.numpy() for weight in device.unpack(network.variables)[0]]


def main() -> None:
    jobs = {"worker": 2}
    with hr.cluster.connect(jobs) as cluster, tempfile.TemporaryDirectory() as folder:
        try:
            weights = train_from_checkpoint(cluster.workers, folder, KILL_AT)
        except hr.errors.UnavailableError as error:
            print(f"failed: {error}")
            cluster.update(jobs)  # Starts a new worker for each that is dead.
            weights = train_from_checkpoint(cluster.workers, folder)

    alone = Network()
    for step in range(STEPS):
        alone.train(*batch(step), is_parallel=False)
    pairs = zip(weights, alone.variables, strict=True)
    difference = max(np.abs(first - second.numpy()).max() for first, second in pairs)
    print(f"largest difference from one device: {difference:.1e}")


if __name__ == "__main__":
    main()
