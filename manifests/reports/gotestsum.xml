<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="4" failures="2" errors="0" time="3.136605">
	<testsuite tests="4" failures="1" time="0.013000" name="calc" timestamp="2026-12-31T07:41:43Z">
		<properties>
			<property name="go.version" value="go1.19.8 linux/amd64"></property>
		</properties>
		<testcase classname="calc" name="TestFails" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestFails&#xA;    calc_test.go:4: no&#xA;--- FAIL: TestFails (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="calc" name="TestSkipped" time="0.000000">
			<skipped message="=== RUN   TestSkipped&#xA;    calc_test.go:5: &#xA;--- SKIP: TestSkipped (0.00s)&#xA;"></skipped>
		</testcase>
		<testcase classname="calc" name="TestPasses/sub" time="0.000000"></testcase>
		<testcase classname="calc" name="TestPasses" time="0.000000"></testcase>
	</testsuite>
	<testsuite tests="0" failures="0" time="0.004000" name="calc/early" timestamp="2026-12-31T07:41:43Z">
		<properties>
			<property name="go.version" value="go1.19.8 linux/amd64"></property>
		</properties>
		<testcase classname="" name="TestMain" time="0.000000">
			<failure message="Failed" type="">exit status 1&#xA;FAIL&#x9;calc/early&#x9;0.004s&#xA;</failure>
		</testcase>
	</testsuite>
</testsuites>