import gc
import os
from pathlib import Path

import pytest


def pytest_collection_finish():
    """Spare the garbage collector from searching the imported libraries over and over."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture
def public_data():
    """The folder with evaporator.csv, G11.txt and G51.txt, which belong to others and are not shipped."""
    folder = os.environ.get("LATENT_BANDITS_DATA")
    if not folder:
        pytest.skip("LATENT_BANDITS_DATA does not name the folder of public data sets")
    return Path(folder)
