<?xml version='1.0' encoding='utf-8'?>
<testsuites>
  <testsuite name="torch2.11.0-cuda13.0-cudnn9.19.0.56-py3.12-tf32" tests="6" failures="5" errors="0" skipped="0" time="3.568">
    <testcase classname="test_textbook_tolerance" name="test_layer_norm" time="0.834">
      <properties>
        <property name="torchmatrix.error.grad_x" value="error=1.97201e-07 bound=0.0001 worst=element 26728" />
        <property name="torchmatrix.error.output" value="error=1.47607e-07 bound=0.0001 worst=element 26844" />
      </properties>
    </testcase>
    <testcase classname="test_textbook_tolerance" name="test_layer_norm_linear" time="0.472">
      <properties>
        <property name="torchmatrix.error.grad_x" value="error=0.00146524 bound=0.0001 worst=element 38256" />
        <property name="torchmatrix.error.output" value="error=0.000724558 bound=0.0001 worst=element 58455" />
      </properties>
      <failure message="AssertionError: Tensor-likes are not close!&#10;&#10;Mismatched elements: 28823 / 49152 (58.6%)&#10;Greatest absolute difference: 0.0015944292526701709 at index (3, 664) (up to 0.0001 allowed)&#10;Greatest relative difference: 3.520499941757745 at index (51, 724) (up to 0.0001 allowed)">record_error = &lt;function record_error.&lt;locals&gt;.record at 0x7fc2949b8540&gt;

    def test_layer_norm_linear(record_error):
        layer = fusedops.LayerNormLinear(HIDDEN, FFN)
&gt;       assert_matches_float64(record_error, layer, lambda m, x: linear(m.linear, norm(m.norm, x)))

test_textbook_tolerance.py:69: 
_ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ 

record_error = &lt;function record_error.&lt;locals&gt;.record at 0x7fc2949b8540&gt;
layer = LayerNormLinear(
  (norm): LayerNorm(768, eps=1e-05, zero_centered_gamma=False)
  (linear): Linear(in_features=768, out_features=3072, bias=True)
)
formula = &lt;function test_layer_norm_linear.&lt;locals&gt;.&lt;lambda&gt; at 0x7fc4a76144a0&gt;

    def assert_matches_float64(record_error, layer, formula):
        x = torch.randn(TOKENS, HIDDEN)
        exact_x = x.double().requires_grad_()
        exact = formula(copy.deepcopy(layer).double(), exact_x)
        upstream = torch.randn(exact.shape)
        exact.backward(upstream.double())
    
        x = x.cuda().requires_grad_()
        output = layer.cuda()(x)
        output.backward(upstream.cuda())
        pairs = {
            "grad_x": (x.grad.cpu().double(), exact_x.grad),
            "output": (output.detach().cpu().double(), exact.detach()),
        }
        for name, (actual, expected) in pairs.items():
            # assert_close accepts exactly what keeps this quotient within the tolerance.
            errors = (actual - expected).abs() / (1 + expected.abs())
            record_error(name, errors.max(), TOLERANCE, worst=f"element {errors.argmax()}")
        for actual, expected in pairs.values():
&gt;           torch.testing.assert_close(actual, expected, rtol=TOLERANCE, atol=TOLERANCE)
E           AssertionError: Tensor-likes are not close!
E           
E           Mismatched elements: 28823 / 49152 (58.6%)
E           Greatest absolute difference: 0.0015944292526701709 at index (3, 664) (up to 0.0001 allowed)
E           Greatest relative difference: 3.520499941757745 at index (51, 724) (up to 0.0001 allowed)

test_textbook_tolerance.py:54: AssertionError</failure>
    </testcase>
    <testcase classname="test_textbook_tolerance" name="test_layer_norm_mlp[gelu]" time="0.490">
      <properties>
        <property name="torchmatrix.error.grad_x" value="error=0.000373245 bound=0.0001 worst=element 21932" />
        <property name="torchmatrix.error.output" value="error=0.000340248 bound=0.0001 worst=element 25503" />
      </properties>
      <failure message="AssertionError: Tensor-likes are not close!&#10;&#10;Mismatched elements: 10595 / 49152 (21.6%)&#10;Greatest absolute difference: 0.00039555816559404267 at index (28, 428) (up to 0.0001 allowed)&#10;Greatest relative difference: 7.583556894215337 at index (19, 292) (up to 0.0001 allowed)">record_error = &lt;function record_error.&lt;locals&gt;.record at 0x7fc2949b8900&gt;, activation = 'gelu'

    @pytest.mark.parametrize("activation", FORMULAS)
    def test_layer_norm_mlp(record_error, activation):
        def formula(m, x):
            return linear(m.fc2, FORMULAS[activation](linear(m.fc1, norm(m.norm, x))))
    
        layer = fusedops.LayerNormMLP(HIDDEN, FFN, activation=activation)
&gt;       assert_matches_float64(record_error, layer, formula)

test_textbook_tolerance.py:78: 
_ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ 

record_error = &lt;function record_error.&lt;locals&gt;.record at 0x7fc2949b8900&gt;
layer = LayerNormMLP(
  activation='gelu'
  (norm): LayerNorm(768, eps=1e-05, zero_centered_gamma=False)
  (fc1): Linear(in_features=768, out_features=3072, bias=True)
  (fc2): Linear(in_features=3072, out_features=768, bias=True)
)
formula = &lt;function test_layer_norm_mlp.&lt;locals&gt;.formula at 0x7fc4a75cf1a0&gt;

    def assert_matches_float64(record_error, layer, formula):
        x = torch.randn(TOKENS, HIDDEN)
        exact_x = x.double().requires_grad_()
        exact = formula(copy.deepcopy(layer).double(), exact_x)
        upstream = torch.randn(exact.shape)
        exact.backward(upstream.double())
    
        x = x.cuda().requires_grad_()
        output = layer.cuda()(x)
        output.backward(upstream.cuda())
        pairs = {
            "grad_x": (x.grad.cpu().double(), exact_x.grad),
            "output": (output.detach().cpu().double(), exact.detach()),
        }
        for name, (actual, expected) in pairs.items():
            # assert_close accepts exactly what keeps this quotient within the tolerance.
            errors = (actual - expected).abs() / (1 + expected.abs())
            record_error(name, errors.max(), TOLERANCE, worst=f"element {errors.argmax()}")
        for actual, expected in pairs.values():
&gt;           torch.testing.assert_close(actual, expected, rtol=TOLERANCE, atol=TOLERANCE)
E           AssertionError: Tensor-likes are not close!
E           
E           Mismatched elements: 10595 / 49152 (21.6%)
E           Greatest absolute difference: 0.00039555816559404267 at index (28, 428) (up to 0.0001 allowed)
E           Greatest relative difference: 7.583556894215337 at index (19, 292) (up to 0.0001 allowed)

test_textbook_tolerance.py:54: AssertionError</failure>
    </testcase>
    <testcase classname="test_textbook_tolerance" name="test_layer_norm_mlp[relu]" time="0.561">
      <properties>
        <property name="torchmatrix.error.grad_x" value="error=0.0255385 bound=0.0001 worst=element 40601" />
        <property name="torchmatrix.error.output" value="error=0.000408873 bound=0.0001 worst=element 44019" />
      </properties>
      <failure message="AssertionError: Tensor-likes are not close!&#10;&#10;Mismatched elements: 20207 / 49152 (41.1%)&#10;Greatest absolute difference: 0.027688739112813943 at index (52, 24) (up to 0.0001 allowed)&#10;Greatest relative difference: 663.1688876822803 at index (45, 141) (up to 0.0001 allowed)">record_error = &lt;function record_error.&lt;locals&gt;.record at 0x7fc2949b84a0&gt;, activation = 'relu'

    @pytest.mark.parametrize("activation", FORMULAS)
    def test_layer_norm_mlp(record_error, activation):
        def formula(m, x):
            return linear(m.fc2, FORMULAS[activation](linear(m.fc1, norm(m.norm, x))))
    
        layer = fusedops.LayerNormMLP(HIDDEN, FFN, activation=activation)
&gt;       assert_matches_float64(record_error, layer, formula)

test_textbook_tolerance.py:78: 
_ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ 

record_error = &lt;function record_error.&lt;locals&gt;.record at 0x7fc2949b84a0&gt;
layer = LayerNormMLP(
  activation='relu'
  (norm): LayerNorm(768, eps=1e-05, zero_centered_gamma=False)
  (fc1): Linear(in_features=768, out_features=3072, bias=True)
  (fc2): Linear(in_features=3072, out_features=768, bias=True)
)
formula = &lt;function test_layer_norm_mlp.&lt;locals&gt;.formula at 0x7fc4a7614220&gt;

    def assert_matches_float64(record_error, layer, formula):
        x = torch.randn(TOKENS, HIDDEN)
        exact_x = x.double().requires_grad_()
        exact = formula(copy.deepcopy(layer).double(), exact_x)
        upstream = torch.randn(exact.shape)
        exact.backward(upstream.double())
    
        x = x.cuda().requires_grad_()
        output = layer.cuda()(x)
        output.backward(upstream.cuda())
        pairs = {
            "grad_x": (x.grad.cpu().double(), exact_x.grad),
            "output": (output.detach().cpu().double(), exact.detach()),
        }
        for name, (actual, expected) in pairs.items():
            # assert_close accepts exactly what keeps this quotient within the tolerance.
            errors = (actual - expected).abs() / (1 + expected.abs())
            record_error(name, errors.max(), TOLERANCE, worst=f"element {errors.argmax()}")
        for actual, expected in pairs.values():
&gt;           torch.testing.assert_close(actual, expected, rtol=TOLERANCE, atol=TOLERANCE)
E           AssertionError: Tensor-likes are not close!
E           
E           Mismatched elements: 20207 / 49152 (41.1%)
E           Greatest absolute difference: 0.027688739112813943 at index (52, 24) (up to 0.0001 allowed)
E           Greatest relative difference: 663.1688876822803 at index (45, 141) (up to 0.0001 allowed)

test_textbook_tolerance.py:54: AssertionError</failure>
    </testcase>
    <testcase classname="test_textbook_tolerance" name="test_layer_norm_mlp[srelu]" time="0.552">
      <properties>
        <property name="torchmatrix.error.grad_x" value="error=0.000579466 bound=0.0001 worst=element 22782" />
        <property name="torchmatrix.error.output" value="error=0.000450377 bound=0.0001 worst=element 30292" />
      </properties>
      <failure message="AssertionError: Tensor-likes are not close!&#10;&#10;Mismatched elements: 19056 / 49152 (38.8%)&#10;Greatest absolute difference: 0.0006687856391903724 at index (29, 510) (up to 0.0001 allowed)&#10;Greatest relative difference: 23.87014840534956 at index (55, 518) (up to 0.0001 allowed)">record_error = &lt;function record_error.&lt;locals&gt;.record at 0x7fc2949b8860&gt;, activation = 'srelu'

    @pytest.mark.parametrize("activation", FORMULAS)
    def test_layer_norm_mlp(record_error, activation):
        def formula(m, x):
            return linear(m.fc2, FORMULAS[activation](linear(m.fc1, norm(m.norm, x))))
    
        layer = fusedops.LayerNormMLP(HIDDEN, FFN, activation=activation)
&gt;       assert_matches_float64(record_error, layer, formula)

test_textbook_tolerance.py:78: 
_ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ 

record_error = &lt;function record_error.&lt;locals&gt;.record at 0x7fc2949b8860&gt;
layer = LayerNormMLP(
  activation='srelu'
  (norm): LayerNorm(768, eps=1e-05, zero_centered_gamma=False)
  (fc1): Linear(in_features=768, out_features=3072, bias=True)
  (fc2): Linear(in_features=3072, out_features=768, bias=True)
)
formula = &lt;function test_layer_norm_mlp.&lt;locals&gt;.formula at 0x7fc2949b8d60&gt;

    def assert_matches_float64(record_error, layer, formula):
        x = torch.randn(TOKENS, HIDDEN)
        exact_x = x.double().requires_grad_()
        exact = formula(copy.deepcopy(layer).double(), exact_x)
        upstream = torch.randn(exact.shape)
        exact.backward(upstream.double())
    
        x = x.cuda().requires_grad_()
        output = layer.cuda()(x)
        output.backward(upstream.cuda())
        pairs = {
            "grad_x": (x.grad.cpu().double(), exact_x.grad),
            "output": (output.detach().cpu().double(), exact.detach()),
        }
        for name, (actual, expected) in pairs.items():
            # assert_close accepts exactly what keeps this quotient within the tolerance.
            errors = (actual - expected).abs() / (1 + expected.abs())
            record_error(name, errors.max(), TOLERANCE, worst=f"element {errors.argmax()}")
        for actual, expected in pairs.values():
&gt;           torch.testing.assert_close(actual, expected, rtol=TOLERANCE, atol=TOLERANCE)
E           AssertionError: Tensor-likes are not close!
E           
E           Mismatched elements: 19056 / 49152 (38.8%)
E           Greatest absolute difference: 0.0006687856391903724 at index (29, 510) (up to 0.0001 allowed)
E           Greatest relative difference: 23.87014840534956 at index (55, 518) (up to 0.0001 allowed)

test_textbook_tolerance.py:54: AssertionError</failure>
    </testcase>
    <testcase classname="test_textbook_tolerance" name="test_layer_norm_mlp[reglu]" time="0.659">
      <properties>
        <property name="torchmatrix.error.grad_x" value="error=0.00819492 bound=0.0001 worst=element 6447" />
        <property name="torchmatrix.error.output" value="error=0.000285525 bound=0.0001 worst=element 10803" />
      </properties>
      <failure message="AssertionError: Tensor-likes are not close!&#10;&#10;Mismatched elements: 17507 / 49152 (35.6%)&#10;Greatest absolute difference: 0.008637487395190158 at index (8, 2) (up to 0.0001 allowed)&#10;Greatest relative difference: 28.878011143688227 at index (57, 437) (up to 0.0001 allowed)">record_error = &lt;function record_error.&lt;locals&gt;.record at 0x7fc2949b8540&gt;, activation = 'reglu'

    @pytest.mark.parametrize("activation", FORMULAS)
    def test_layer_norm_mlp(record_error, activation):
        def formula(m, x):
            return linear(m.fc2, FORMULAS[activation](linear(m.fc1, norm(m.norm, x))))
    
        layer = fusedops.LayerNormMLP(HIDDEN, FFN, activation=activation)
&gt;       assert_matches_float64(record_error, layer, formula)

test_textbook_tolerance.py:78: 
_ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ 

record_error = &lt;function record_error.&lt;locals&gt;.record at 0x7fc2949b8540&gt;
layer = LayerNormMLP(
  activation='reglu'
  (norm): LayerNorm(768, eps=1e-05, zero_centered_gamma=False)
  (fc1): Linear(in_features=768, out_features=6144, bias=True)
  (fc2): Linear(in_features=3072, out_features=768, bias=True)
)
formula = &lt;function test_layer_norm_mlp.&lt;locals&gt;.formula at 0x7fc2949b8ea0&gt;

    def assert_matches_float64(record_error, layer, formula):
        x = torch.randn(TOKENS, HIDDEN)
        exact_x = x.double().requires_grad_()
        exact = formula(copy.deepcopy(layer).double(), exact_x)
        upstream = torch.randn(exact.shape)
        exact.backward(upstream.double())
    
        x = x.cuda().requires_grad_()
        output = layer.cuda()(x)
        output.backward(upstream.cuda())
        pairs = {
            "grad_x": (x.grad.cpu().double(), exact_x.grad),
            "output": (output.detach().cpu().double(), exact.detach()),
        }
        for name, (actual, expected) in pairs.items():
            # assert_close accepts exactly what keeps this quotient within the tolerance.
            errors = (actual - expected).abs() / (1 + expected.abs())
            record_error(name, errors.max(), TOLERANCE, worst=f"element {errors.argmax()}")
        for actual, expected in pairs.values():
&gt;           torch.testing.assert_close(actual, expected, rtol=TOLERANCE, atol=TOLERANCE)
E           AssertionError: Tensor-likes are not close!
E           
E           Mismatched elements: 17507 / 49152 (35.6%)
E           Greatest absolute difference: 0.008637487395190158 at index (8, 2) (up to 0.0001 allowed)
E           Greatest relative difference: 28.878011143688227 at index (57, 437) (up to 0.0001 allowed)

test_textbook_tolerance.py:54: AssertionError</failure>
    </testcase>
  </testsuite>
</testsuites>