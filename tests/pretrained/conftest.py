import json
import string

import pytest


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CALIBRANT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def make_encoder(tmp_path):
    """Save a tiny network whose tokens are letters, with any other JSON files."""
    import transformers as hf

    def make(kind="bert", seed=0, name="encoder", files=None, **settings):
        folder = tmp_path / name
        folder.mkdir(exist_ok=True)
        words = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", ":", *string.ascii_lowercase]
        words += [f"##{letter}" for letter in string.ascii_lowercase]
        (folder / "vocab.txt").write_text("\n".join(words))
        hf.BertTokenizer.from_pretrained(folder).save_pretrained(folder)
        sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
        sizes |= {"d_ff": 16, "d_kv": 8} if kind == "t5" else {"intermediate_size": 16}
        hf.set_seed(seed)
        config = hf.AutoConfig.for_model(kind, vocab_size=64, pad_token_id=1, **sizes | settings)
        hf.AutoModel.from_config(config).save_pretrained(folder)
        for file, content in (files or {}).items():
            (folder / file).parent.mkdir(exist_ok=True)
            (folder / file).write_text(json.dumps(content))
        return str(folder)

    return make
