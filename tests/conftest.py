import gc
import os

import cloudpickle
import lane_chains
import pytest
from chains import CHAINS, STEP_NAMES, THOROUGH, Chain, write_inputs
from language import write_chat_model
from support import children, eventually, our_threads

from feedline import _native

# No library may look for credentials, statistics or models beyond this machine; `language` fetches one tokenizer.
os.environ |= {
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "GLOO_SOCKET_IFNAME": "lo",
    "RAY_USAGE_STATS_ENABLED": "0",
    "JAX_NUM_CPU_DEVICES": "2",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
# Their threads spin as they wait for each other, which takes minutes where the cores are busy.
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# Files of few, slow tests go first, so that none of them is left to run alone at the end.
SLOW_FILES = [f"test_{name}.py" for name in ("trainers", "language_model", "ray", "docs", "vision", "keras", "ranks")]


@pytest.fixture(autouse=True)
def _nothing_left_behind(monkeypatch):
    """Law 7 holds after every test."""
    for name in ("RANK", "WORLD_SIZE"):
        monkeypatch.delenv(name, raising=False)
    before = set(children())
    yield

    def clean():
        return not our_threads() and set(children()) <= before

    assert clean() or eventually(lambda: gc.collect() is not None and clean())


@pytest.fixture(scope="module", autouse=True)
def _quick_collections():
    """With the frameworks imported, each collection would take most of a second."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _own_cache_folder(tmp_path_factory):
    os.environ["FEEDLINE_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    return write_inputs(tmp_path_factory.mktemp("inputs"))


@pytest.fixture(scope="session")
def chat_model(tmp_path_factory):
    return write_chat_model(tmp_path_factory.mktemp("chat-model"))


@pytest.fixture(params=range(CHAINS))
def chain(request, inputs, tmp_path):
    return Chain(request.param, inputs, tmp_path)


@pytest.fixture(scope="session")
def lane_inputs(tmp_path_factory):
    return lane_chains.write_inputs(tmp_path_factory.mktemp("lanes"))


@pytest.fixture(params=range(lane_chains.LANE_CHAINS))
def lane_chain(request, lane_inputs):
    return lane_chains.LaneChain(request.param, lane_inputs)


def pytest_collection_modifyitems(items):
    """Processes are slow to start. They run one round of chains, which has every reader and operator, for law 2."""

    def wanted(item):
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if parameters.get("executor") == "processes" and "lane_chain" in parameters:
            return THOROUGH or parameters["lane_chain"] % (3 if "test_2_" in item.nodeid else 16) == 0
        if parameters.get("executor") != "processes" or "chain" not in parameters:
            return True
        step = 1 if THOROUGH or "test_2_" in item.nodeid else 5
        return parameters["chain"] in range(0, len(STEP_NAMES), step)

    items[:] = sorted(filter(wanted, items), key=lambda item: item.path.name not in SLOW_FILES)
    # Workers then get a test's functions as they get a notebook's, and need not import pytest and torch to find them.
    for module in {item.module for item in items}:
        cloudpickle.register_pickle_by_value(module)


@pytest.fixture(
    params=[one.name.lower() for one in _native.InstructionSet if one.value <= _native.BEST_INSTRUCTION_SET.value]
)
def instruction_set(request, monkeypatch):
    """Runs a test with each that this CPU has."""
    monkeypatch.setenv("FEEDLINE_INSTRUCTION_SET", request.param)
