import pytest

from tests.helpers import GPU_LIKE, TINY, TINY_GPU, device_with

CLASSES = {"default": None, "gpu-like": GPU_LIKE, "tiny": TINY, "tiny-gpu": TINY_GPU}


@pytest.fixture(params=CLASSES)
def device(request):
    """Each schedule and each way of reading and copying, with roomy and with very small limits."""
    return device_with(CLASSES[request.param])
