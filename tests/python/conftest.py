import os

import pytest

# Read once, at the first compilation. Child processes inherit it.
os.environ["SUPPLE_VERIFY"] = "1"


@pytest.fixture(autouse=True)
def seeded():
    import torch

    torch.manual_seed(0)
