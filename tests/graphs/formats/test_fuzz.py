"""Damage to a file of any kind gives something that can be used, or a clear error."""

import gzip
import random
import re
import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgpack
import numpy as np
import pytest

import beliefmesh as bm
from beliefmesh import learning
from beliefmesh.graphs import formats
from beliefmesh.graphs.formats.matrix_market import read_vector
from beliefmesh.graphs.topology import named_nodes
from beliefmesh.sensors.files import Source, read_positions, read_series

TESTS = Path(__file__).parents[2]
TRIES = 80
WORDS = [b"0", b"1", b"-1", b"1e30", b"1e308", b"99999", b"0.5", b"", b" ", b"\xff", b"\n", b'"']
VALUES = [0, 1, -1, 10**6, 2**63, 0.5, None, "a", b"", [], [2**40], {}]
PUBLIC = [
    "uai/ChestClinic.uai",
    "fg/hoi1.fg",
    "bn/asia.bif",
    "bn/dog-problem.bif",
    "bn/dog-problem.xmlbif",
    "bn/chest_clinic.net",
    "bn/Coma.xdsl",
    "bn/NoisyAND.xdsl",
    "text/CCSDS_64_128.alist",
    "text/basque1.pcfg",
    "sensors/LFAT5.mtx",
]


def with_other_words(data, rng):
    parts = re.split(rb"([\w.]+)", data)
    for _ in range(rng.randint(1, 3)):
        choices = rng.choice([WORDS, parts, [rng.randbytes(1)]])
        parts[rng.randrange(len(parts))] = rng.choice(choices)
    return b"".join(parts)


def with_another_value(value, rng):
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.1:
        return rng.choice(VALUES)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = with_another_value(value[key], rng)
    return value


def forged(data, rng):
    """A record that is changed, and has a checksum to match."""
    kind, version, body, _ = msgpack.unpackb(data)
    fields = [kind, version, msgpack.packb(with_another_value(msgpack.unpackb(body), rng))]
    return msgpack.packb([*fields, zlib.crc32(msgpack.packb(fields))])


def survivors(path, read, damage=with_other_words):
    """What is read from damaged copies of a file, which replace it."""
    data, rng, found = path.read_bytes(), random.Random(0), []
    read(path)
    for _ in range(TRIES):
        path.write_bytes(damage(data, rng))
        with suppress(bm.FormatError, bm.TooLarge):
            found.append(read(path))
    assert len(found) < TRIES
    return found


@pytest.mark.parametrize("name", PUBLIC)
def test_damaged_models_are_refused_or_can_be_solved(data, saved, name):
    for model in survivors(saved(name.split(".")[1], (data / name).read_bytes()), bm.read):
        if isinstance(model, bm.FactorGraph):
            with suppress(bm.ImpossibleEvidence):
                assert np.isfinite(bm.log_partition(model, method="bp", max_iterations=2).log_z)


def test_damaged_pose_graphs(data, saved):
    lines = gzip.decompress((data / "sensors/manhattan.g2o.gz").read_bytes()).splitlines()
    survivors(saved("g2o", b"\n".join([b"VERTEX_SE2 0 0 0 0", *lines[:5], b"FIX 0"])), bm.read)


def test_damaged_questions_and_answers(data, saved):
    model = bm.read(data / "uai/pedigree1.uai")
    for name, read in [
        ("pedigree1.uai.evid", partial(formats.read_evidence, model=model)),
        ("mmap_Segmentation_13.uai.query", partial(formats.read_query, model=model)),
        ("DBN_14.uai.MAR", formats.read_answer),
    ]:
        survivors(saved("txt", (data / "uai" / name).read_bytes()), read)


def test_damaged_tables(data, saved):
    positions = saved("txt", (data / "sensors/mote_locs.txt").read_bytes())
    for places in survivors(positions, lambda path: read_positions(Source(path))):
        assert np.isfinite(places.positions).all()
    readings = saved("csv", "time (h),0,1\n0,20.5,NA\n1,21,19\n2,22,18.5\n")
    survivors(readings, lambda path: read_series(Source(path), named_nodes(2), discrete=False))


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "pgm", "npy"])
def test_damaged_images(tmp_path, suffix):
    bm.write_image(path := tmp_path / f"image.{suffix}", np.arange(40, 64)[None])
    survivors(path, bm.read_image)


def test_damaged_vectors(tmp_path):
    np.save(path := tmp_path / "h.npy", np.arange(3.0))
    survivors(path, partial(read_vector, size=3))


@pytest.mark.parametrize("kind", ["bayes", "chain", "gaussian", "graph", "hmm", "pcfg"])
def test_forged_trained_models(saved, kind):
    path = saved("bml", (TESTS / f"learning/version1/{kind}.bml").read_bytes())
    survivors(path, learning.load, forged)


def test_forged_shards(data, tmp_path):
    folder = bm.write_shards(bm.read(data / "bn/asia.bif"), tmp_path, 3).folder
    survivors(folder / "index", lambda _: bm.marginals(bm.read_shards(folder)), forged)
