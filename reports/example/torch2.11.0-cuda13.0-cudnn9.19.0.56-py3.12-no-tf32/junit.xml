<?xml version='1.0' encoding='utf-8'?>
<testsuites>
  <testsuite name="torch2.11.0-cuda13.0-cudnn9.19.0.56-py3.12-no-tf32" tests="6" failures="0" errors="0" skipped="0" time="4.206">
    <testcase classname="test_textbook_tolerance" name="test_layer_norm" time="1.122" />
    <testcase classname="test_textbook_tolerance" name="test_layer_norm_linear" time="0.619" />
    <testcase classname="test_textbook_tolerance" name="test_layer_norm_mlp[gelu]" time="0.576" />
    <testcase classname="test_textbook_tolerance" name="test_layer_norm_mlp[relu]" time="0.552" />
    <testcase classname="test_textbook_tolerance" name="test_layer_norm_mlp[srelu]" time="0.584" />
    <testcase classname="test_textbook_tolerance" name="test_layer_norm_mlp[reglu]" time="0.753" />
  </testsuite>
</testsuites>