<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="nextest-run" tests="3" skipped="0" failures="1" errors="0" uuid="7be16ebe-156b-4350-8263-cbe09299e22a" timestamp="2026-12-31T07:41:43.681+00:00" time="0.237">
    <testsuite name="calc" tests="3" skipped="0" errors="0" failures="1">
        <testcase name="tests::passes" classname="calc" timestamp="2026-12-31T07:41:43.683+00:00" time="0.015"/>
        <testcase name="tests::retried" classname="calc" timestamp="2026-12-31T07:41:43.794+00:00" time="0.007">
            <flakyFailure timestamp="2026-12-31T07:41:43.699+00:00" time="0.093" message="thread &apos;tests::retried&apos; (25197) panicked at src/lib.rs:5:65" type="test failure with exit code 101">thread &apos;tests::retried&apos; (25197) panicked at src/lib.rs:5:65:
first

                <system-out>
running 1 test
test tests::retried ... FAILED

failures:

failures:
    tests::retried

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 3 filtered out; finished in 0.08s

</system-out>
                <system-err>
thread &apos;tests::retried&apos; (25197) panicked at src/lib.rs:5:65:
first

</system-err>
            </flakyFailure>
        </testcase>
        <testcase name="tests::fails" classname="calc" timestamp="2026-12-31T07:41:43.682+00:00" time="0.148">
            <failure message="thread &apos;tests::fails&apos; (25195) panicked at src/lib.rs:3:22" type="test failure with exit code 101">thread &apos;tests::fails&apos; (25195) panicked at src/lib.rs:3:22:
no
</failure>
            <rerunFailure timestamp="2026-12-31T07:41:43.831+00:00" time="0.087" message="thread &apos;tests::fails&apos; (25201) panicked at src/lib.rs:3:22" type="test failure with exit code 101">thread &apos;tests::fails&apos; (25201) panicked at src/lib.rs:3:22:
no

                <system-out>
running 1 test
test tests::fails ... FAILED

failures:

failures:
    tests::fails

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 3 filtered out; finished in 0.08s

</system-out>
                <system-err>
thread &apos;tests::fails&apos; (25201) panicked at src/lib.rs:3:22:
no

</system-err>
            </rerunFailure>
            <system-out>
running 1 test
test tests::fails ... FAILED

failures:

failures:
    tests::fails

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 3 filtered out; finished in 0.13s

</system-out>
            <system-err>
thread &apos;tests::fails&apos; (25195) panicked at src/lib.rs:3:22:
no

</system-err>
        </testcase>
    </testsuite>
</testsuites>
