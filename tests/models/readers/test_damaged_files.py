"""Whatever is wrong with a file, reading it ends in a result or in an `InputError`."""

import contextlib
import json
import struct
import warnings
import zipfile
import zlib
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from scipy.io import savemat
from torch import nn

from rnncert.models import InputError, limits
from rnncert.models.data import read_signals
from rnncert.models.loading import load

KERAS_2 = Path(__file__).parent / "keras2"
SIGNALS = {"time": np.arange(20.0), "u": np.sin(np.arange(20)), "y": np.cos(np.arange(20))}


def weights():
    torch.manual_seed(0)
    return nn.ModuleDict({"rnn": nn.GRU(2, 3), "fc": nn.Linear(3, 1)}).state_dict()


def save_script(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.jit.trace(nn.GRU(2, 3), torch.ones(4, 2)).save(path)


MODELS = {
    "zip.pt": lambda path: torch.save(weights(), path),
    "legacy.pt": lambda path: torch.save(weights(), path, _use_new_zipfile_serialization=False),
    "whole.pt": lambda path: torch.save(nn.Sequential(nn.Linear(2, 2), nn.GRU(2, 3)), path),
    "script.pt": save_script,
    "a.safetensors": lambda path: safetensors.torch.save_file(weights(), path),
    "a.json": lambda path: path.write_text(json.dumps(weights(), default=torch.Tensor.tolist)),
    "a.h5": lambda path: path.write_bytes((KERAS_2 / "functional.h5").read_bytes()),
    "a.keras": lambda path: path.write_bytes((KERAS_2 / "functional.keras").read_bytes()),
}
DATA = {
    "a.csv": lambda path: pd.DataFrame(SIGNALS).to_csv(path),
    "a.xlsx": lambda path: pd.DataFrame(SIGNALS).to_excel(path),
    "a.npz": lambda path: np.savez(path, **SIGNALS),
    "a.mat": lambda path: savemat(path, {"log": SIGNALS, "note": "text"}),
    "packed.mat": lambda path: savemat(path, SIGNALS, do_compression=True),
}


def read(path):
    return load(path) if path.name in MODELS else read_signals(path, "u", "y")


def scrambled(contents, generator):
    damaged = np.frombuffer(contents, np.uint8).copy()
    positions = generator.integers(len(damaged), size=generator.integers(1, 6))
    damaged[positions] = generator.integers(256, size=len(positions))
    return damaged.tobytes()


def corrupt(path, contents, generator):
    """Half of the archives are damaged inside and packed again, so that their checksums pass."""
    path.write_bytes(contents)
    if not zipfile.is_zipfile(path) or generator.random() < 0.5:
        path.write_bytes(scrambled(contents, generator))
        return
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = generator.choice([name for name in members if len(members[name]) > 150])
    with zipfile.ZipFile(path, "w") as archive:
        for key, member in (members | {name: scrambled(members[name], generator)}).items():
            archive.writestr(key, member)


@pytest.mark.parametrize("name", MODELS | DATA)
def test_corruption(tmp_path, name):
    path, generator = tmp_path / name, np.random.default_rng(0)
    (MODELS | DATA)[name](path)
    contents = path.read_bytes()
    assert read(path)
    for _ in range(6 if name in ("a.h5", "a.keras") else 60):  # HDF5 starts a process each time.
        corrupt(path, contents, generator)
        with contextlib.suppress(InputError):
            read(path)


@pytest.mark.parametrize("seed", [1204, 1328])
def test_damage_on_which_the_hdf5_library_crashes_or_loops(tmp_path, seed):
    corrupt(tmp_path / "a.h5", (KERAS_2 / "functional.h5").read_bytes(), np.random.default_rng(seed))
    with pytest.raises(InputError, match="damaged"):
        load(tmp_path / "a.h5")


@pytest.mark.parametrize("name", MODELS)
def test_truncation(tmp_path, name):
    path = tmp_path / name
    MODELS[name](path)
    contents = path.read_bytes()
    for length in np.linspace(0, len(contents) - 1, 6).astype(int):
        path.write_bytes(contents[:length])
        with pytest.raises(InputError, match=name):
            load(path)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"time,u,y\n0,1,2\n", "not a model"),
        (b"\x89PNG\r\n\x1a\n" + bytes(50), "not a model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b'{"name": "package", "version": 1}', "no weights"),
        (b"[" * 100_000, "JSON"),
        (b"", "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_foreign_files(tmp_path, contents, message):
    (tmp_path / "model.pt").write_bytes(contents)
    with pytest.raises(InputError, match=message):
        load(tmp_path / "model.pt")


def test_paths_that_are_no_files(tmp_path):
    for path, message in [(tmp_path, "folder"), (tmp_path / "absent.pt", "No such file")]:
        with pytest.raises(InputError, match=message):
            load(path)


def large_file(path):
    with path.open("wb") as file:
        file.truncate(limits.MAX_MODEL_BYTES + 1)


def large_archive(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", b"")
        archive.filelist[0].file_size = 2**31


def large_dataset(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("weights", (10**6, 10**6), "f4", chunks=(10, 10))


def large_matrix(path):
    packed = zlib.compress(struct.pack("<II", 14, 2**31))
    path.write_bytes(b"MATLAB".ljust(124) + b"\0\1IM" + struct.pack("<II", 15, len(packed)) + packed)


def large_view(path):
    torch.save({"weight": torch.ones(1).expand(10**6, 10**6)}, path)


@pytest.mark.parametrize("write", [large_file, large_archive, large_dataset, large_matrix, large_view])
def test_what_would_unpack_past_the_limit_is_refused(tmp_path, write):
    write(tmp_path / "model")
    with pytest.raises(InputError, match="limit is 512 MiB"):
        load(tmp_path / "model")


def test_a_checkpoint_that_contains_itself_is_refused(tmp_path):
    checkpoint = {}
    checkpoint["again"] = checkpoint
    torch.save(checkpoint, tmp_path / "model.pt")
    with pytest.raises(InputError, match="nested"):
        load(tmp_path / "model.pt")
