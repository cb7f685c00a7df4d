<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report.xsd" name="CalcTest" time="0.192" tests="8" errors="2" skipped="1" failures="3">
  <properties>
  </properties>
  <testcase name="passes" classname="CalcTest" time="0.001"/>
  <testcase name="fails" classname="CalcTest" time="0.012">
    <failure message="no&amp;#0;" type="java.lang.AssertionError"><![CDATA[java.lang.AssertionError: no&amp#0;
	at CalcTest.fails(CalcTest.java:4)
]]></failure>
    <rerunFailure message="no&amp;#0;" type="java.lang.AssertionError">
      <stackTrace><![CDATA[java.lang.AssertionError: no&amp#0;
	at CalcTest.fails(CalcTest.java:4)
]]></stackTrace>
    </rerunFailure>
  </testcase>
  <testcase name="retried" classname="CalcTest" time="0">
    <flakyFailure type="java.lang.AssertionError">
      <stackTrace>java.lang.AssertionError
	at CalcTest.retried(CalcTest.java:7)
</stackTrace>
    </flakyFailure>
  </testcase>
  <testcase name="throwsUp" classname="CalcTest" time="0">
    <error type="java.lang.IllegalStateException">java.lang.IllegalStateException
	at CalcTest.throwsUp(CalcTest.java:5)
</error>
    <rerunError type="java.lang.IllegalStateException">
      <stackTrace>java.lang.IllegalStateException
	at CalcTest.throwsUp(CalcTest.java:5)
</stackTrace>
    </rerunError>
  </testcase>
  <testcase name="skipped" classname="CalcTest" time="0">
    <skipped/>
  </testcase>
</testsuite>