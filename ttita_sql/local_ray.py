"""A Ray cluster on this machine that talks to nothing beyond it."""

import os
import site
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def local_cluster(**settings: Any) -> Iterator[None]:
    """Enter this before Ray is first imported, which is when it decides on loopback. `settings` go to `ray.init`."""
    with tempfile.TemporaryDirectory() as home:
        # Even with usage statistics off, Ray 2.61 asks the cloud metadata addresses where it runs,
        # unless it finds this file in the home folder.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        quiet = {
            "HOME": home,
            "USERPROFILE": home,  # the home folder on Windows
            "PYTHONUSERBASE": site.getuserbase(),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this means loopback on every system
        }
        before = dict(os.environ)
        os.environ.update(quiet)
        try:
            import ray

            ray.init(address="local", include_dashboard=False, **settings)
        finally:
            for name in quiet.keys() - before.keys():
                del os.environ[name]
            os.environ.update({name: before[name] for name in quiet.keys() & before.keys()})
        try:
            yield
        finally:
            ray.shutdown()
