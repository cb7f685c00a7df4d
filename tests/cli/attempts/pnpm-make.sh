# A workspace of two packages, each with a node_modules, and two tarballs in vendor/.
mkdir -p app/{packages/{sum,report},tests,vendor} oracles/t1 package
tarball() {
    echo "{\"name\": \"$1\", \"version\": \"1.0.0\"}" > package/package.json
    echo "module.exports = $2;" > package/index.js
    tar -czf "app/vendor/$1.tgz" package
}
tarball digits 'text => Number(text)'
tarball pad 'number => String(number).padStart(3, "0")'

cat > oracles/t1/sum.js <<'END'
console.log("the hidden test ran");
require("assert").strictEqual(require("@app/report")("2", "3"), "sum: 005");
END

cd app
echo node_modules > .gitignore
echo 'packages: ["packages/*"]' > pnpm-workspace.yaml
echo '{"private": true, "dependencies": {"@app/report": "workspace:*"}}' > package.json
echo 'require("@app/report");' > tests/sum.js
cat > packages/report/package.json <<'END'
{"name": "@app/report", "version": "1.0.0", "dependencies": {"@app/sum": "workspace:*"}}
END
echo 'module.exports = (a, b) => `sum: ${require("@app/sum")(a, b)}`;' > packages/report/index.js
cat > packages/sum/package.json <<'END'
{"name": "@app/sum", "version": "1.0.0", "dependencies": {"digits": "file:../../vendor/digits.tgz"}}
END
cat > packages/sum/index.js <<'END'
const digits = require("digits");
module.exports = (a, b) => digits(a) - digits(b);
END
pnpm install --offline
test -d packages/sum/node_modules -a -d packages/report/node_modules -a -f pnpm-lock.yaml
