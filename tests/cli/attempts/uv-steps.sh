#!/bin/sh -e
case $1 in
solve)
    uv add -q vendor/pad-1.0-py3-none-any.whl
    sed -i "1i from pad import pad
            s/digits(a) - digits(b)/pad(digits(a) $2 digits(b))/" src/calc/__init__.py
    git commit -qam "Fix the sum"
    ;;
install) uv sync -q --locked ;;
test) uv run --no-sync python tests/total.py ;;
esac
