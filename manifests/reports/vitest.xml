<?xml version="1.0" encoding="UTF-8" ?>
<testsuites name="vitest tests" tests="8" failures="3" errors="0" time="0.006680915">
    <testsuite name="broken.test.js" timestamp="2026-12-31T07:41:34.658Z" hostname="stillframe" tests="1" failures="1" errors="0" skipped="0" time="0">
        <testcase classname="broken.test.js" name="broken.test.js" time="0">
            <failure message="Cannot find module &apos;./missing&apos;
Require stack:
- /workspace/broken.test.js" type="Error">
Error: Cannot find module &apos;./missing&apos;
Require stack:
- /workspace/broken.test.js
 ❯ broken.test.js:1:1

⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯
Serialized Error: { code: &apos;MODULE_NOT_FOUND&apos;, requireStack: [ &apos;/workspace/broken.test.js&apos; ] }
            </failure>
        </testcase>
    </testsuite>
    <testsuite name="calc.test.js" timestamp="2026-12-31T07:41:34.663Z" hostname="stillframe" tests="7" failures="2" errors="0" skipped="2" time="0.006680915">
        <testcase classname="calc.test.js" name="calc &gt; passes" time="0.001211426">
        </testcase>
        <testcase classname="calc.test.js" name="calc &gt; fails" time="0.002659167">
            <failure message="[31mred &amp; &lt;b&gt;" type="Error">
Error: red &amp; &lt;b&gt;
 ❯ calc.test.js:3:31
            </failure>
        </testcase>
        <testcase classname="calc.test.js" name="calc &gt; skipped" time="0">
            <skipped/>
        </testcase>
        <testcase classname="calc.test.js" name="calc &gt; later" time="0">
            <skipped/>
        </testcase>
        <testcase classname="calc.test.js" name="calc &gt; twice" time="0.000148141">
        </testcase>
        <testcase classname="calc.test.js" name="calc &gt; twice" time="0.000503882">
            <failure message="second" type="Error">
Error: second
 ❯ calc.test.js:7:31
            </failure>
        </testcase>
        <testcase classname="calc.test.js" name="calc &gt; a &quot;quoted&quot; &lt;name&gt; é" time="0.000146529">
        </testcase>
    </testsuite>
</testsuites>
