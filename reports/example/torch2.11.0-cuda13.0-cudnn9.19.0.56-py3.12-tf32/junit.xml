<?xml version='1.0' encoding='utf-8'?>
<testsuites>
  <testsuite name="torch2.11.0-cuda13.0-cudnn9.19.0.56-py3.12-tf32" tests="6" failures="5" errors="0" skipped="0" time="7.726">
    <testcase classname="test_textbook_tolerance" name="test_layer_norm" time="4.420" />
    <testcase classname="test_textbook_tolerance" name="test_layer_norm_linear" time="0.647">
      <failure message="AssertionError: Tensor-likes are not close!&#10;&#10;Mismatched elements: 28824 / 49152 (58.6%)&#10;Greatest absolute difference: 0.0015944292526701709 at index (3, 664) (up to 0.0001 allowed)&#10;Greatest relative difference: 3.5204196079976415 at index (51, 724) (up to 0.0001 allowed)">def test_layer_norm_linear():
        layer = fusedops.LayerNormLinear(HIDDEN, FFN)
&gt;       assert_matches_float64(layer, lambda m, x: linear(m.linear, norm(m.norm, x)))

test_textbook_tolerance.py:61: 
_ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ 

layer = LayerNormLinear(
  (norm): LayerNorm(768, eps=1e-05, zero_centered_gamma=False)
  (linear): Linear(in_features=768, out_features=3072, bias=True)
)
formula = &lt;function test_layer_norm_linear.&lt;locals&gt;.&lt;lambda&gt; at 0x7f6093537ba0&gt;

    def assert_matches_float64(layer, formula):
        x = torch.randn(TOKENS, HIDDEN)
        exact_x = x.double().requires_grad_()
        exact = formula(copy.deepcopy(layer).double(), exact_x)
        upstream = torch.randn(exact.shape)
        exact.backward(upstream.double())
    
        x = x.cuda().requires_grad_()
        output = layer.cuda()(x)
        output.backward(upstream.cuda())
&gt;       torch.testing.assert_close(x.grad.cpu().double(), exact_x.grad, **TOLERANCE)
E       AssertionError: Tensor-likes are not close!
E       
E       Mismatched elements: 28824 / 49152 (58.6%)
E       Greatest absolute difference: 0.0015944292526701709 at index (3, 664) (up to 0.0001 allowed)
E       Greatest relative difference: 3.5204196079976415 at index (51, 724) (up to 0.0001 allowed)

test_textbook_tolerance.py:45: AssertionError</failure>
    </testcase>
    <testcase classname="test_textbook_tolerance" name="test_layer_norm_mlp[gelu]" time="0.652">
      <failure message="AssertionError: Tensor-likes are not close!&#10;&#10;Mismatched elements: 10595 / 49152 (21.6%)&#10;Greatest absolute difference: 0.00039555816559404267 at index (28, 428) (up to 0.0001 allowed)&#10;Greatest relative difference: 7.583240985044086 at index (19, 292) (up to 0.0001 allowed)">activation = 'gelu'

    @pytest.mark.parametrize("activation", FORMULAS)
    def test_layer_norm_mlp(activation):
        def formula(m, x):
            return linear(m.fc2, FORMULAS[activation](linear(m.fc1, norm(m.norm, x))))
    
&gt;       assert_matches_float64(fusedops.LayerNormMLP(HIDDEN, FFN, activation=activation), formula)

test_textbook_tolerance.py:69: 
_ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ 

layer = LayerNormMLP(
  activation='gelu'
  (norm): LayerNorm(768, eps=1e-05, zero_centered_gamma=False)
  (fc1): Linear(in_features=768, out_features=3072, bias=True)
  (fc2): Linear(in_features=3072, out_features=768, bias=True)
)
formula = &lt;function test_layer_norm_mlp.&lt;locals&gt;.formula at 0x7f5d94bb40e0&gt;

    def assert_matches_float64(layer, formula):
        x = torch.randn(TOKENS, HIDDEN)
        exact_x = x.double().requires_grad_()
        exact = formula(copy.deepcopy(layer).double(), exact_x)
        upstream = torch.randn(exact.shape)
        exact.backward(upstream.double())
    
        x = x.cuda().requires_grad_()
        output = layer.cuda()(x)
        output.backward(upstream.cuda())
&gt;       torch.testing.assert_close(x.grad.cpu().double(), exact_x.grad, **TOLERANCE)
E       AssertionError: Tensor-likes are not close!
E       
E       Mismatched elements: 10595 / 49152 (21.6%)
E       Greatest absolute difference: 0.00039555816559404267 at index (28, 428) (up to 0.0001 allowed)
E       Greatest relative difference: 7.583240985044086 at index (19, 292) (up to 0.0001 allowed)

test_textbook_tolerance.py:45: AssertionError</failure>
    </testcase>
    <testcase classname="test_textbook_tolerance" name="test_layer_norm_mlp[relu]" time="0.609">
      <failure message="AssertionError: Tensor-likes are not close!&#10;&#10;Mismatched elements: 20207 / 49152 (41.1%)&#10;Greatest absolute difference: 0.027688739112813943 at index (52, 24) (up to 0.0001 allowed)&#10;Greatest relative difference: 663.1687126525577 at index (45, 141) (up to 0.0001 allowed)">activation = 'relu'

    @pytest.mark.parametrize("activation", FORMULAS)
    def test_layer_norm_mlp(activation):
        def formula(m, x):
            return linear(m.fc2, FORMULAS[activation](linear(m.fc1, norm(m.norm, x))))
    
&gt;       assert_matches_float64(fusedops.LayerNormMLP(HIDDEN, FFN, activation=activation), formula)

test_textbook_tolerance.py:69: 
_ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ 

layer = LayerNormMLP(
  activation='relu'
  (norm): LayerNorm(768, eps=1e-05, zero_centered_gamma=False)
  (fc1): Linear(in_features=768, out_features=3072, bias=True)
  (fc2): Linear(in_features=3072, out_features=768, bias=True)
)
formula = &lt;function test_layer_norm_mlp.&lt;locals&gt;.formula at 0x7f5d94a96840&gt;

    def assert_matches_float64(layer, formula):
        x = torch.randn(TOKENS, HIDDEN)
        exact_x = x.double().requires_grad_()
        exact = formula(copy.deepcopy(layer).double(), exact_x)
        upstream = torch.randn(exact.shape)
        exact.backward(upstream.double())
    
        x = x.cuda().requires_grad_()
        output = layer.cuda()(x)
        output.backward(upstream.cuda())
&gt;       torch.testing.assert_close(x.grad.cpu().double(), exact_x.grad, **TOLERANCE)
E       AssertionError: Tensor-likes are not close!
E       
E       Mismatched elements: 20207 / 49152 (41.1%)
E       Greatest absolute difference: 0.027688739112813943 at index (52, 24) (up to 0.0001 allowed)
E       Greatest relative difference: 663.1687126525577 at index (45, 141) (up to 0.0001 allowed)

test_textbook_tolerance.py:45: AssertionError</failure>
    </testcase>
    <testcase classname="test_textbook_tolerance" name="test_layer_norm_mlp[srelu]" time="0.692">
      <failure message="AssertionError: Tensor-likes are not close!&#10;&#10;Mismatched elements: 19056 / 49152 (38.8%)&#10;Greatest absolute difference: 0.0006688005403515662 at index (29, 510) (up to 0.0001 allowed)&#10;Greatest relative difference: 23.870629664147536 at index (55, 518) (up to 0.0001 allowed)">activation = 'srelu'

    @pytest.mark.parametrize("activation", FORMULAS)
    def test_layer_norm_mlp(activation):
        def formula(m, x):
            return linear(m.fc2, FORMULAS[activation](linear(m.fc1, norm(m.norm, x))))
    
&gt;       assert_matches_float64(fusedops.LayerNormMLP(HIDDEN, FFN, activation=activation), formula)

test_textbook_tolerance.py:69: 
_ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ 

layer = LayerNormMLP(
  activation='srelu'
  (norm): LayerNorm(768, eps=1e-05, zero_centered_gamma=False)
  (fc1): Linear(in_features=768, out_features=3072, bias=True)
  (fc2): Linear(in_features=3072, out_features=768, bias=True)
)
formula = &lt;function test_layer_norm_mlp.&lt;locals&gt;.formula at 0x7f5d94a96f20&gt;

    def assert_matches_float64(layer, formula):
        x = torch.randn(TOKENS, HIDDEN)
        exact_x = x.double().requires_grad_()
        exact = formula(copy.deepcopy(layer).double(), exact_x)
        upstream = torch.randn(exact.shape)
        exact.backward(upstream.double())
    
        x = x.cuda().requires_grad_()
        output = layer.cuda()(x)
        output.backward(upstream.cuda())
&gt;       torch.testing.assert_close(x.grad.cpu().double(), exact_x.grad, **TOLERANCE)
E       AssertionError: Tensor-likes are not close!
E       
E       Mismatched elements: 19056 / 49152 (38.8%)
E       Greatest absolute difference: 0.0006688005403515662 at index (29, 510) (up to 0.0001 allowed)
E       Greatest relative difference: 23.870629664147536 at index (55, 518) (up to 0.0001 allowed)

test_textbook_tolerance.py:45: AssertionError</failure>
    </testcase>
    <testcase classname="test_textbook_tolerance" name="test_layer_norm_mlp[reglu]" time="0.706">
      <failure message="AssertionError: Tensor-likes are not close!&#10;&#10;Mismatched elements: 17521 / 49152 (35.6%)&#10;Greatest absolute difference: 0.008637487395190158 at index (8, 2) (up to 0.0001 allowed)&#10;Greatest relative difference: 28.878095162671524 at index (57, 437) (up to 0.0001 allowed)">activation = 'reglu'

    @pytest.mark.parametrize("activation", FORMULAS)
    def test_layer_norm_mlp(activation):
        def formula(m, x):
            return linear(m.fc2, FORMULAS[activation](linear(m.fc1, norm(m.norm, x))))
    
&gt;       assert_matches_float64(fusedops.LayerNormMLP(HIDDEN, FFN, activation=activation), formula)

test_textbook_tolerance.py:69: 
_ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ 

layer = LayerNormMLP(
  activation='reglu'
  (norm): LayerNorm(768, eps=1e-05, zero_centered_gamma=False)
  (fc1): Linear(in_features=768, out_features=6144, bias=True)
  (fc2): Linear(in_features=3072, out_features=768, bias=True)
)
formula = &lt;function test_layer_norm_mlp.&lt;locals&gt;.formula at 0x7f5fa7a05940&gt;

    def assert_matches_float64(layer, formula):
        x = torch.randn(TOKENS, HIDDEN)
        exact_x = x.double().requires_grad_()
        exact = formula(copy.deepcopy(layer).double(), exact_x)
        upstream = torch.randn(exact.shape)
        exact.backward(upstream.double())
    
        x = x.cuda().requires_grad_()
        output = layer.cuda()(x)
        output.backward(upstream.cuda())
&gt;       torch.testing.assert_close(x.grad.cpu().double(), exact_x.grad, **TOLERANCE)
E       AssertionError: Tensor-likes are not close!
E       
E       Mismatched elements: 17521 / 49152 (35.6%)
E       Greatest absolute difference: 0.008637487395190158 at index (8, 2) (up to 0.0001 allowed)
E       Greatest relative difference: 28.878095162671524 at index (57, 437) (up to 0.0001 allowed)

test_textbook_tolerance.py:45: AssertionError</failure>
    </testcase>
  </testsuite>
</testsuites>