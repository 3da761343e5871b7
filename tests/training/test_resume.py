"""A run that is stopped in any stage, or shared among processes, ends with the same weights."""

import errno
import os
import signal
import subprocess
import sys
import threading
from unittest.mock import Mock

import pytest
import torch
from safetensors.torch import load_file

from captioner import CaptionerError, train
from captioner.data.model_file import ModelFile
from captioner.training import distributed
from captioner.training.batches import Inputs
from captioner.training.loop import Loop
from tests.toys import TINY_RECIPE

STAGES = """
[[stages]]
epochs = 2
learning_rate = 0.02
average = true
flip = true

[[stages]]
epochs = 1
encoder_learning_rate = 1e-3

[[stages]]
objective = "self-critical"
samples_from = "random"
drawn_references = 2
cell_dropout = 0.5
keep_dropout = true
epochs = 2
"""
MODEL = TINY_RECIPE.partition("[[stages]]")[0]

# Saves after every step, and dies without warning just before the second step of a stage is saved.
KILLED_RUN = """
import os, signal, sys
from captioner.cli import main
from captioner.training import loop
loop.CHECKPOINT_SECONDS, save, stage = -1, loop.Loop._save, int(sys.argv.pop())
def save_or_die(self):
    if self.number == stage and self.position.steps == 2:
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
    save(self)
loop.Loop._save = save_or_die
main()
"""


@pytest.fixture(scope="module")
def recipe_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("recipe") / "stages.toml"
    path.write_text(MODEL.replace("dropout = 0", "dropout = 0.2") + STAGES)
    return path


@pytest.fixture(scope="module")
def unbroken(shapes, recipe_file, encoder_folder, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    train(shapes, out, recipe=recipe_file, encoder_folder=encoder_folder, device="cpu")
    return out


def last_weights(folder, stage):
    return load_file(folder / "stages" / f"{stage}-checkpoint.safetensors")


def assert_same_run(folder, expected):
    for stage in (1, 2, 3):
        actual, wanted = last_weights(folder, stage), last_weights(expected, stage)
        torch.testing.assert_close(actual, wanted, rtol=0, atol=0)
    assert ModelFile.load(folder).digest == ModelFile.load(expected).digest


def test_each_stage_changes_what_it_trains(unbroken, encoder_folder):
    published = load_file(encoder_folder / "model.safetensors")
    tuned = last_weights(unbroken, 2)
    for name, is_trained in [("conv1.0.weight", True), ("bn1.running_mean", False)]:
        after = tuned[f"weights.inputs.encoder.trunk.cnn.{name}"]
        assert torch.equal(after, published[name]) != is_trained
    moments = [v for k, v in last_weights(unbroken, 3).items() if k.endswith("exp_avg")]
    assert all(moment.abs().sum() > 0 for moment in moments if moment.ndim > 1)


def test_a_kill_in_each_stage(run, unbroken, shapes, recipe_file, encoder_folder, tmp_path):
    options = ["--recipe", recipe_file, "--encoder-folder", encoder_folder, "--device", "cpu"]
    for stage in "123":
        command = ["train", shapes, "--out", tmp_path / "run", *options, stage]
        killed = subprocess.run([sys.executable, "-c", KILLED_RUN, *command], capture_output=True)
        assert killed.returncode not in (0, 1, 2), killed.stderr.decode()
    run(epochs=None)
    assert_same_run(tmp_path / "run", unbroken)


def test_sigterm_loses_no_step(run, unbroken, tmp_path, monkeypatch):
    taken, step = [], Loop._step

    def step_and_sometimes_stop(self, *arguments):
        taken.append((self.number, self.position.steps))
        if self.position.steps in (1, 5):  # in an epoch, and on an epoch's last step
            signal.raise_signal(signal.SIGTERM)
        step(self, *arguments)

    monkeypatch.setattr(Loop, "_step", step_and_sometimes_stop)
    for _ in range(6):
        with pytest.raises(SystemExit, match="143"):
            run(epochs=None)
    run(epochs=None)
    assert len(taken) == len(set(taken))
    assert_same_run(tmp_path / "run", unbroken)


def test_a_full_disk_leaves_the_last_checkpoint_whole(run, tmp_path, monkeypatch):
    run()
    checkpoint = tmp_path / "run" / "stages" / "1-checkpoint.safetensors"
    before = checkpoint.read_bytes()

    def fill_disk(tensors, path, metadata):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("captioner.training.checkpoint.save_file", fill_disk)
    with pytest.raises(CaptionerError, match="last checkpoint is whole"):
        run(epochs=5)
    assert checkpoint.read_bytes() == before
    assert not list(checkpoint.parent.glob(".*"))


def test_two_processes_match_one(run, shapes, encoder_folder, tmp_path):
    recipe = tmp_path / "exact.toml"
    # Plain SGD, since Adam blows up the rounding errors in gradients that are nearly zero.
    recipe.write_text(MODEL + STAGES.replace("[[stages]]", '[[stages]]\noptimizer = "sgd"'))
    run(recipe=recipe, epochs=None, precision="float32")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    options = ["--recipe", recipe, "--encoder-folder", encoder_folder, "--precision", "float32"]
    command = ["-m", "captioner", "train", shapes, "--out", tmp_path / "two", "--device", "cpu"]
    subprocess.run([*torchrun, "--master-addr", "127.0.0.1", *command, *options], check=True)
    for stage in (1, 2, 3):
        two, one = (last_weights(tmp_path / name, stage) for name in ("two", "run"))
        torch.testing.assert_close(two, one, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("threads", "device", "has_nccl", "expected"),
    [
        ("1", "cpu", True, ("4", "gloo")),
        ("3", "cuda", False, ("3", "gloo")),
        ("1", "cuda", True, ("4", "cpu:gloo,cuda:nccl")),
    ],
)
def test_a_process_takes_its_share_of_cores_and_a_backend_that_exists(
    monkeypatch, threads, device, has_nccl, expected
):
    names = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "LOCAL_RANK": "0"}
    for name, value in (names | {"OMP_NUM_THREADS": threads}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    monkeypatch.setattr(distributed, "torch", Mock())
    monkeypatch.setattr(
        distributed, "distributed", fake := Mock(is_nccl_available=lambda: has_nccl)
    )
    with distributed.init_world(device):
        assert (os.environ["OMP_NUM_THREADS"], *fake.init_process_group.call_args.args) == expected


def test_a_tuned_encoders_pictures_are_loaded_ahead_and_only_once(run, tmp_path, monkeypatch):
    ahead, load = [], Inputs._load

    def watch(self, crops):
        if crops[0][1] is not None:  # not validation's
            ahead.append(threading.current_thread() is not threading.main_thread())
        return load(self, crops)

    monkeypatch.setattr(Inputs, "_load", watch)
    (recipe := tmp_path / "a.toml").write_text(f"{TINY_RECIPE}encoder_learning_rate = 1e-5")
    run(recipe=recipe)
    assert sorted(ahead) == [False] + 5 * [True]
