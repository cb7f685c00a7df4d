#!/bin/sh -e
case $1 in
solve)
    (cd packages/sum && pnpm add --offline ../../vendor/pad.tgz)
    sed -i "s/digits(a) - digits(b)/require(\"pad\")(digits(a) $2 digits(b))/" packages/sum/index.js
    git commit -qam "Fix the sum"
    ;;
install) pnpm install --offline --frozen-lockfile ;;
test) node tests/sum.js ;;
esac
