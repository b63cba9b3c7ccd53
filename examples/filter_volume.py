"""Sharpens a volume that is larger than both Dask workers' memory together, and checks it against NumPy.

    pip install "dask[array,distributed]"
    python examples/filter_volume.py

The volume is noise that is made chunk by chunk. `da.from_zarr` would read a real one in the same way.
"""

import argparse

import dask
import dask.array as da
import numpy as np
from dask.utils import format_bytes, parse_bytes
from distributed import Client, LocalCluster

import fusegl

CHUNK = (16, 512, 512)
WORKERS = 2


@fusegl.jit
def sharpen(v):
    """Takes a chunk with a border of one voxel, and gives it without."""
    centre = v[1:-1, 1:-1, 1:-1]
    around = v[:-2, 1:-1, 1:-1] + v[2:, 1:-1, 1:-1]
    around = around + v[1:-1, :-2, 1:-1] + v[1:-1, 2:, 1:-1]
    around = around + v[1:-1, 1:-1, :-2] + v[1:-1, 1:-1, 2:]
    return np.clip(4 * centre - around / 2, 0, 1)


def filtered(volume, function):
    # With `meta`, Dask doesn't call the function here, so this process needs no OpenGL.
    meta = np.empty((0, 0, 0), np.float32)
    return volume.map_overlap(function, depth=1, boundary="nearest", trim=False, chunks=CHUNK, meta=meta)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--chunks", type=int, default=128, help="of 16 MiB each")
    parser.add_argument("--memory", default="768MiB", help="each worker's limit")
    args = parser.parse_args()

    shape = (args.chunks * CHUNK[0], *CHUNK[1:])
    volume = da.random.default_rng(0).random(shape, chunks=CHUNK, dtype=np.float32)
    ours, numpys = filtered(volume, sharpen), filtered(volume, sharpen.__wrapped__)
    limit = parse_bytes(args.memory)
    print(f"volume      {format_bytes(volume.nbytes)} in {volume.npartitions} chunks")
    print(f"workers     {WORKERS} of {format_bytes(limit)}")
    with (
        LocalCluster(
            n_workers=WORKERS,
            threads_per_worker=1,
            memory_limit=limit,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster),
    ):
        mean, difference = dask.compute(ours.mean(), abs(ours - numpys).max())
    print(f"mean        {mean:.4f}")
    if not difference <= 1e-6:
        raise SystemExit(f"error: a voxel differs from NumPy's by {difference}")
    print(f"difference  at most {difference:.1g}: equal to NumPy's")


if __name__ == "__main__":
    main()
