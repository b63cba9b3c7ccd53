import threading

import pytest

from fusegl.api import compiled, families, stretches
from fusegl.api.compiled import Compiled
from fusegl.live.whole import call


@pytest.fixture(autouse=True)
def own_threads(monkeypatch):
    """Other threads make a live call flush sooner, so those that earlier tests have left don't count."""
    left = {each for each in threading.enumerate() if not each.name.startswith("fusegl host")}
    left.discard(threading.current_thread())
    monkeypatch.setattr(threading, "active_count", lambda: len(set(threading.enumerate()) - left))


@pytest.fixture
def never_whole(monkeypatch):
    """Every call is live."""
    monkeypatch.setattr(call, "attempt", lambda *args, **kwargs: call.Refusal(None, "The test says so.", []))


@pytest.fixture
def plans_run(monkeypatch):
    """Gets an item for each plan that is run."""
    plans, run = [], Compiled.run

    def counted(self, *args):
        results = run(self, *args)
        plans.append(self)
        return results

    monkeypatch.setattr(Compiled, "run", counted)
    return plans


@pytest.fixture
def shaders_pay(monkeypatch):
    """Whatever an ordinary call queues gets a plan. The cost model's own answer depends on the CPU."""
    monkeypatch.setattr(stretches, "stretch_may_pay", lambda *_: True)
    for module in compiled, families:
        monkeypatch.setattr(module, "plain_call_reason", lambda *_: "")
