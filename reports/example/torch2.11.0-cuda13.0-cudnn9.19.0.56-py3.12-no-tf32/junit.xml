<?xml version='1.0' encoding='utf-8'?>
<testsuites>
  <testsuite name="torch2.11.0-cuda13.0-cudnn9.19.0.56-py3.12-no-tf32" tests="6" failures="0" errors="0" skipped="0" time="4.603">
    <testcase classname="test_textbook_tolerance" name="test_layer_norm" time="1.008">
      <properties>
        <property name="torchmatrix.error.grad_x" value="error=1.97201e-07 bound=0.0001 worst=element 26728" />
        <property name="torchmatrix.error.output" value="error=1.47607e-07 bound=0.0001 worst=element 26844" />
      </properties>
    </testcase>
    <testcase classname="test_textbook_tolerance" name="test_layer_norm_linear" time="0.700">
      <properties>
        <property name="torchmatrix.error.grad_x" value="error=8.29908e-07 bound=0.0001 worst=element 47591" />
        <property name="torchmatrix.error.output" value="error=1.42824e-06 bound=0.0001 worst=element 146701" />
      </properties>
    </testcase>
    <testcase classname="test_textbook_tolerance" name="test_layer_norm_mlp[gelu]" time="0.748">
      <properties>
        <property name="torchmatrix.error.grad_x" value="error=2.76945e-07 bound=0.0001 worst=element 918" />
        <property name="torchmatrix.error.output" value="error=4.58611e-07 bound=0.0001 worst=element 4534" />
      </properties>
    </testcase>
    <testcase classname="test_textbook_tolerance" name="test_layer_norm_mlp[relu]" time="0.635">
      <properties>
        <property name="torchmatrix.error.grad_x" value="error=2.43562e-07 bound=0.0001 worst=element 9628" />
        <property name="torchmatrix.error.output" value="error=4.1515e-07 bound=0.0001 worst=element 3894" />
      </properties>
    </testcase>
    <testcase classname="test_textbook_tolerance" name="test_layer_norm_mlp[srelu]" time="0.756">
      <properties>
        <property name="torchmatrix.error.grad_x" value="error=3.68306e-07 bound=0.0001 worst=element 39674" />
        <property name="torchmatrix.error.output" value="error=4.13481e-07 bound=0.0001 worst=element 21170" />
      </properties>
    </testcase>
    <testcase classname="test_textbook_tolerance" name="test_layer_norm_mlp[reglu]" time="0.756">
      <properties>
        <property name="torchmatrix.error.grad_x" value="error=3.30716e-07 bound=0.0001 worst=element 17551" />
        <property name="torchmatrix.error.output" value="error=2.62449e-07 bound=0.0001 worst=element 44654" />
      </properties>
    </testcase>
  </testsuite>
</testsuites>