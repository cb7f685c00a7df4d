"""The plugin as a user meets it: whole pytest runs, and what their failures say."""

import os

import pytest

SWALLOWS = """
    import pytest

    {mark}
    def test_it(sandbox, tmp_path):
        try:
            (tmp_path / "escaped").write_text("x")
        except Exception:
            pass
"""


def test_the_plugin_is_inert_until_a_fixture_is_used(pytester):
    pytester.makeini("[pytest]\nstillframe_strict = true")
    pytester.makeconftest("import os, sys; sys.before = dict(vars(os))")
    pytester.makepyfile("""
        import os, sys

        def test_it(tmp_path, pytestconfig):
            assert pytestconfig.pluginmanager.has_plugin("stillframe")
            assert "stillframe.testing" not in sys.modules
            assert vars(os) == sys.before
            (tmp_path / "free").touch()
    """)
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


@pytest.mark.parametrize(
    ("ini", "mark", "fails"),
    [
        ("false", "", False),
        ("true", "", True),
        ("false", "@pytest.mark.stillframe_strict", True),
        ("true", "@pytest.mark.stillframe_strict(False)", False),
        ("false", "@pytest.mark.stillframe_strict(allow='/')", False),
    ],
)
def test_a_swallowed_refusal_fails_a_strict_test(pytester, ini, mark, fails):
    pytester.makeini(f"[pytest]\nstillframe_strict = {ini}")
    pytester.makepyfile(test_x=SWALLOWS.format(mark=mark))
    result = pytester.runpytest("--strict-markers", "--junitxml=report.xml")
    result.assert_outcomes(failed=int(fails), passed=int(not fails))
    if fails:
        result.stdout.fnmatch_lines(["*/escaped': open at */test_x.py:6 is outside the sandbox"])


def test_a_refusal_is_reported_once_and_never_lost(pytester):
    pytester.makeconftest("""
        def pytest_runtest_logreport(report):
            with open(__file__ + ".log", "a") as log:
                log.write(report.when)
    """)
    pytester.makepyfile("""
        import contextlib, pytest

        pytestmark = pytest.mark.stillframe_strict

        def test_raised(sandbox):
            open("escaped", "w")

        def test_in_a_with_block(pytest_mock_sandbox, tmp_path):
            with pytest_mock_sandbox(tmp_path), contextlib.suppress(OSError):
                open("escaped", "w")

        def test_then_skipped(sandbox):
            with contextlib.suppress(OSError):
                open("escaped", "w")
            pytest.skip()

        def test_after_them():
            open("free", "w").close()
    """)
    pytester.runpytest().assert_outcomes(failed=2, skipped=1, errors=1, passed=1)
    assert not (pytester.path / "escaped").exists()


def test_other_fixtures_may_write_in_any_order(pytester):
    pytester.makepyfile("""
        import os, pytest

        pytestmark = pytest.mark.stillframe_strict

        @pytest.fixture
        def other():
            os.mkdir("made")
            yield
            os.rmdir("made")

        def test_before(other, sandbox):
            pass

        def test_after(sandbox, other):
            pass

        def test_asked_for_late(request):
            request.getfixturevalue("sandbox")
            os.mkdir("escaped")
    """)
    pytester.runpytest().assert_outcomes(passed=2, failed=1)


def test_failures_show_the_source_and_what_the_sandbox_holds(pytester):
    pytester.makepyfile("""
        import os, pytest

        @pytest.fixture
        def mocked(sandbox):
            with sandbox.with_mocked_fs():
                with open(os.path.join("out", "a\\x1b.txt"), "w") as file:
                    file.write("abc")
                yield sandbox

        def test_exists(mocked):
            mocked.assert_exists("out/b.txt")

        def test_written(mocked):
            mocked.assert_written("out/a\\x1b.txt", "xyz")

        def test_empty(sandbox):
            sandbox.assert_exists("a")
    """)
    result = pytester.runpytest()
    result.assert_outcomes(failed=3)
    result.stdout.fnmatch_lines(
        [
            '>*mocked.assert_exists("out/b.txt")',
            "E*'out/b.txt' does not exist",
            "E*The sandbox * holds:",
            "E* out/",
            r"E* out/a\x1b.txt (3 B)",
            "E*does not match 'xyz'",
            "E*It holds 'abc'",
            "E*holds: nothing",
        ]
    )


@pytest.mark.parametrize("start", ["pass", "sandbox.load(os.environ['SNAPSHOT'])"])
def test_a_contract_is_recorded_then_checked(pytester, monkeypatch, snapshot, start):
    pytester.makepyfile(
        **{
            "suite/test_x": f"""
                import os, pytest

                @pytest.mark.stillframe_strict
                def test_it(sandbox, monkeypatch):
                    {start}
                    monkeypatch.setenv("PATH", "")
                    with sandbox.with_mocked_fs():
                        with open("report", "w") as file:
                            file.write(os.environ["TEXT"])
                        sandbox.assert_contract("contracts/it.json")
            """
        }
    )
    monkeypatch.setenv("SNAPSHOT", str(snapshot.path))
    monkeypatch.setenv("TEXT", "a")
    pytester.runpytest().stdout.fnmatch_lines(["E*there is no contract*", "E*--stillframe-update*"])
    pytester.runpytest("--stillframe-update").assert_outcomes(passed=1)
    contract = (pytester.path / "suite/contracts/it.json").read_text()
    assert '"report"' in contract and "notes.txt" not in contract
    usual = os.umask(0o077)
    try:
        pytester.runpytest().assert_outcomes(passed=1)
    finally:
        assert os.umask(usual) == 0o077

    monkeypatch.setenv("TEXT", "b")
    result = pytester.runpytest()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["E*'report'*content*", "E*--stillframe-update*"])
    assert (pytester.path / "suite/contracts/it.json").read_text() == contract


def test_a_contract_starts_from_what_the_root_held(pytester):
    pytester.makepyfile("""
        import os, pytest

        def test_it(pytest_mock_sandbox, tmp_path):
            (tmp_path / "given").touch()
            (tmp_path / "deleted").touch()
            (tmp_path / ".git").mkdir()
            with pytest_mock_sandbox(tmp_path) as sandbox:
                (tmp_path / "deleted").unlink()
                (tmp_path / "a.log").touch()
                sandbox.assert_contract("it.json", exclude="*.log")

        def test_a_root_that_cannot_be_scanned(pytest_mock_sandbox, tmp_path):
            os.mkfifo(tmp_path / "fifo")
            with pytest_mock_sandbox(tmp_path) as sandbox:
                (tmp_path / "fifo").unlink()
                with pytest.raises(Exception, match="fifo"):
                    sandbox.assert_contract("it.json")
    """)
    pytester.runpytest("--stillframe-update").assert_outcomes(passed=2)
    contract = (pytester.path / "it.json").read_text()
    assert '"path":"deleted"' in contract
    assert not [name for name in ("given", "a.log", '"path":".git"') if name in contract]
    pytester.runpytest().assert_outcomes(passed=2)

    (pytester.path / "it.json").write_text(contract.replace("*.log", "*.txt"))
    pytester.runpytest().stdout.fnmatch_lines(["E*not have the pattern*", "E*--stillframe-update*"])
