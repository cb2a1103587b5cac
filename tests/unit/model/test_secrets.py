from torchmatrix.model.secrets import redactor


def test_secret_values_and_url_credentials_are_masked():
    redact = redactor({"HF_TOKEN": "hf_abcdef", "HTTPS_PROXY": "http://me:p%40ssword@proxy:3128"})
    text = "hf_abcdef p@ssword https://other:pw@index.example/simple"
    assert redact(text) == "*** *** https://***@index.example/simple"


def test_ordinary_values_are_left_alone():
    redact = redactor({"TOKENIZERS_PARALLELISM": "disabled", "USE_TOKEN": "1", "PATH": "/usr/bin"})
    assert redact("disabled 1 /usr/bin") == "disabled 1 /usr/bin"
