"""What a call, and an iteration of a loop, cost beside a bare dispatch."""

import timeit
from functools import partial

import numpy as np

import fusegl
from benchmarks import networks
from benchmarks.measure import bare_dispatch_times, print_table
from benchmarks.races import checked, run_by, verdict
from benchmarks.workloads import add_elu_sigmoid, normal


def run() -> None:
    args = normal(0, 16), normal(1, 16)
    jitted = fusegl.jit(add_elu_sigmoid, fullgraph=False)  # as users have it, with the checks that this takes
    assert run_by(jitted.explain(*args)) == "S", "no shader ran"
    call = checked("16 elements", partial(jitted, *args), add_elu_sigmoid(*args))
    x = normal(0, 80)  # too long for one invocation to run the loop alone
    loop = checked("rotate", partial(fusegl.jit(networks.rotate), x, 500), networks.rotate(x, 500))
    rounds = [
        (
            timeit.repeat(call, number=1, repeat=500),
            bare_dispatch_times(500),
            timeit.timeit(loop, number=1) / 500,
        )
        for _ in range(20)
    ]
    warm, bare, looped = (np.array(each) * 1e6 for each in zip(*rounds, strict=True))
    rows = []
    for label, statistic in (("median", np.median), ("best", np.min)):
        # A loop's iterations can only be timed together, so the bare dispatches are averaged alike.
        pairs = ("a warm call", warm, bare, 6), ("an iteration of a loop", looped, bare.mean(1), 2)
        for name, ours, theirs, most in pairs:
            ours, theirs = statistic(ours), statistic(theirs)
            target = f"{most}: {verdict(ours <= most * theirs)}"
            rows.append([f"{name}, {label}", f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.1f}", target])
    print_table(
        "Microseconds for one kernel on a few elements",
        ["", "fusegl", "bare dispatch", "ratio", "target"],
        rows,
    )
