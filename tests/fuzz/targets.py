"""The registry of fuzz targets, keyed by command-line name."""

import random
import warnings

from tests.fuzz.files import fuzz_files
from tests.fuzz.models import fuzz_loader
from tests.fuzz.records import fuzz_splice
from tests.fuzz.sensitive import fuzz_secrets
from tests.fuzz.settings import fuzz_settings
from tests.fuzz.texts import fuzz_markup, fuzz_scan
from tests.fuzz.wire import fuzz_wire

TARGETS = {
    target.__name__.removeprefix("fuzz_"): target
    for target in (
        fuzz_scan,
        fuzz_markup,
        fuzz_splice,
        fuzz_secrets,
        fuzz_loader,
        fuzz_files,
        fuzz_wire,
        fuzz_settings,
    )
}


def run_case(target, seed):
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        TARGETS[target](random.Random(seed))
