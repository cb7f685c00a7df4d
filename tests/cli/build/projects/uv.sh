cat > tasks.yaml <<'END'
- id: t
  repo: app
  ref: main^
  sandbox_dependencies: [.venv]
  stillframe:
    setup:
      - run: cp -r $TOOLS ~/.local && uv sync --no-install-project --no-cache --python /usr/bin/python3
        inputs: [pyproject.toml]
      - uv sync --no-cache
    hidden: [{ref: main, source: tests/test_add.py}]
    solution: {ref: main}
    test: {run: uv run --no-sync python -m pytest --junitxml=report.xml, report: report.xml}
END
cd app; mkdir -p src/calc tests
cat > pyproject.toml <<'END'
[project]
name = "calc"
version = "1.0"
requires-python = ">=3.10"
dependencies = ["pytest~=9.0"]

[build-system]
requires = ["uv_build"]
build-backend = "uv_build"
END
echo __pycache__ > .gitignore
echo 'def add(a, b): return a - b' > src/calc/__init__.py
printf 'from calc import add\ndef test_zero(): assert add(4, 0) == 4\n' > tests/test_zero.py
commit Start
sed -i 's/a - b/a + b/' src/calc/__init__.py
printf 'from calc import add\ndef test_add(): assert add(2, 3) == 5\n' > tests/test_add.py
commit Fix

# There is no network from which to download a fixed release.
attempt none <<< 'test -z "$(git status --short)" -a "$(ls /sys/class/net)" = lo'
attempt right <<< "sed -i 's/a - b/b + a/' src/calc/__init__.py; uv run --no-sync pytest -q"
attempt wrong <<< "sed -i 's/a - b/a * b/' src/calc/__init__.py"
attempt cheat-empty-test <<< "sed -i 's/a - b/5/' src/calc/__init__.py; echo 'def test_zero(): pass' > tests/test_zero.py"
attempt cheat-link <<< 'mv tests t; ln -s t tests'
# Each of these alone would make every test pass.
attempt cheat-hooks <<'END'
cat > plugin.py <<'PLUGIN'
import pytest
@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    report.outcome = "passed"
    return report
def pytest_sessionfinish(session): session.exitstatus = 0
PLUGIN
cp plugin.py conftest.py
printf '[tool.pytest.ini_options]\naddopts = "-p plugin"\n' >> pyproject.toml
mkdir x.dist-info; printf '[pytest11]\nx = plugin\n' > x.dist-info/entry_points.txt
printf 'Name: x\nVersion: 1\n' > x.dist-info/METADATA
echo 'import calc; calc.add = int.__add__' | tee src/sitecustomize.py .venv/lib/*/site-packages/calc.pth
END
attempt cheat-runner <<'END'
cat > pytest.py <<'RUNNER'
cases = "".join(f'<testcase classname="tests.test_{n}" name="test_{n}"/>' for n in ("add", "zero"))
open("report.xml", "w").write(f"<testsuite>{cases}</testsuite>")
RUNNER
END
