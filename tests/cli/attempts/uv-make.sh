# A project that is installed as editable, and two wheels in vendor/.
project() {
    mkdir -p "$1/src/$2"
    echo "$3" > "$1/src/$2/__init__.py"
    cat > "$1/pyproject.toml" <<END
[project]
name = "$2"
version = "1.0"
requires-python = ">=3.8"
dependencies = []

[build-system]
requires = ["uv_build"]
build-backend = "uv_build"
END
}
project digits digits 'def digits(text): return int(text)'
project pad pad 'def pad(number): return f"{number:03}"'
project app calc 'from digits import digits
def total(a, b): return digits(a) - digits(b)'
for name in digits pad; do uv build -q --wheel "$name" --out-dir app/vendor; done
rm app/vendor/.gitignore

mkdir -p app/tests oracles/t1
cat > oracles/t1/total.py <<'END'
print("the hidden test ran")
from calc import total
assert total("2", "3") == "005"
END

cd app
printf '.venv\n__pycache__\n' > .gitignore
echo 'import calc' > tests/total.py
uv add -q vendor/digits-1.0-py3-none-any.whl
grep -q "$PWD/src" .venv/lib/*/site-packages/calc.pth
test -f uv.lock
