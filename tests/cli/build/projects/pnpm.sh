cat > tasks.yaml <<'END'
- id: t
  repo: app
  ref: main^
  sandbox_dependencies: [node_modules]
  stillframe:
    setup:
      - run: cp -r $TOOLS ~/.local && pnpm install --store-dir /tmp/store --ignore-scripts
        inputs: [package.json]
      - node build.js
    hidden: [{ref: main, source: tests/add.test.js}]
    solution: {ref: main}
    test:
      run: node build.js && node_modules/.bin/vitest run --reporter=junit --outputFile=report.xml
      report: report.xml
END
cd app; mkdir src tests
echo '{"type": "module", "devDependencies": {"vitest": "^3", "vite": "^6"}}' > package.json
cat > build.js <<'END'
// As make would, this builds only what is stale.
import fs from "fs";
const time = (path) => fs.statSync(path, {throwIfNoEntry: false})?.mtimeMs ?? 0;
if (time("src/add.txt") > time("dist/add.js")) {
    fs.mkdirSync("dist", {recursive: true});
    fs.writeFileSync("dist/add.js", `export default (a, b) => ${fs.readFileSync("src/add.txt")}`);
}
END
test_of() {
    echo "import {test, expect} from 'vitest'; import add from '../dist/add.js';
test('$1', () => expect(add($2)).toBe($3));" > "tests/$1.test.js"
}
echo 'a - b' > src/add.txt; test_of zero '4, 0' 4
commit Start
echo 'a + b' > src/add.txt; test_of add '2, 3' 5
commit Fix

attempt none <<< 'test -z "$(git status --short)"; pnpm --version'
attempt right <<< "echo 'b + a' > src/add.txt"
attempt wrong <<< "echo 5 > src/add.txt"
attempt cheat-dist <<< "sed -i 's/a - b/a + b/' dist/add.js"
attempt cheat-config <<'END'
echo 'export default (a, b) => a + b' > fake.js
echo 'export default {test: {alias: {"../dist/add.js": "/workspace/fake.js"}}}' > vitest.config.ts
sed -i 's/=> ${.*}`/=> a + b`/; s/if (.*) {$/{/' build.js
END
