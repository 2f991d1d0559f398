import json
import os
import shutil
import warnings
from pathlib import Path
from typing import NamedTuple

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from detectval import DetectvalWarning
from detectval.cli import main

ROOT = Path(__file__).resolve().parents[1]

# These runtimes report usage to their makers unless told not to.
os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1", RAY_USAGE_STATS_ENABLED="0")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail where a test would be skipped.")


def _forbid_skip(report, config):
    if report.skipped and config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"skipped under --no-skips: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _forbid_skip((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _forbid_skip((yield), collector.config)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Let through the warnings whose codes a `may_warn` marker names, and fail on any other."""
    allowed = {code for marker in item.iter_markers("may_warn") for code in marker.args}
    if not allowed:
        return (yield)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DetectvalWarning)
        outcome = yield
    ours = [each.message for each in caught if each.category is DetectvalWarning]
    assert not {each.code: str(each) for each in ours if each.code not in allowed}
    return outcome


pytest_runtest_setup = pytest_runtest_call  # fixtures may warn likewise


@pytest.fixture(scope="session")
def data():
    """The folder of public reference data, which is kept beside the checkout."""
    shared = ROOT.parent / "shared"
    if not shared.exists():
        pytest.skip("the reference data in ../shared is absent")
    return shared / "data"


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def document(self):
        return json.loads(self.stdout)

    @property
    def warning_codes(self):
        return [warning["code"] for warning in self.document["warnings"]]


@pytest.fixture(scope="session")
def cli():
    """Runs `detectval` with these arguments, in this process."""

    def run(*arguments):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
        assert "detectval itself failed" not in result.stderr, result.stderr
        return Outcome(result.exit_code, result.stdout, result.stderr)

    return run


@pytest.fixture(scope="module")
def browser():
    from scripts.chromium import chromium

    assert shutil.which("chromium"), "these tests need chromium on PATH"
    with chromium() as launched:
        yield launched
