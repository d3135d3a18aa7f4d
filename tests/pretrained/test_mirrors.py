import hashlib
import os
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import transformers as hf

# Loads a backbone three times. Each load first marks its place among the mirror's requests.
LOADING = """
import os, urllib.request
from calibrant.pretrained.networks.backbone import BackboneNetwork
from calibrant.pretrained.sources import Source

for turn in ("first", "again", "deleted"):
    urllib.request.urlopen(f"{os.environ['HF_ENDPOINT']}/?{turn}")
    source = Source.find("makers/tiny")
    if turn == "deleted":
        (source.folder / "model.safetensors").unlink()
    print(BackboneNetwork(source, 32, True).fingerprint)
"""


def test_a_downloaded_network_asks_nothing_more_of_a_mirror(tmp_path):
    served, asked = tmp_path / "served", []
    sizes = hf.Dinov2Config(hidden_size=8, num_hidden_layers=1, num_attention_heads=1)
    hf.Dinov2Model(sizes).save_pretrained(served)
    hf.ViTImageProcessor().save_pretrained(served)

    class Mirror(SimpleHTTPRequestHandler):
        """Unlike the hub, it does not say of which commit a file is absent."""

        def translate_path(self, path):
            asked.append(name := path.rpartition("/")[2])
            return super().translate_path(name)

        def end_headers(self):
            if (file := Path(self.directory, asked[-1])).is_file():
                self.send_header("X-Repo-Commit", "a" * 40)
                self.send_header("ETag", hashlib.sha256(file.read_bytes()).hexdigest())
            super().end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Mirror, directory=served)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        environment = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_ETAG_TIMEOUT": "10",
            "HF_HUB_OFFLINE": "0",
            "no_proxy": "127.0.0.1",
        }
        printed = subprocess.check_output([sys.executable, "-c", LOADING], env=environment)
        server.shutdown()
    assert len(printed.split()) == 3 and len(set(printed.split())) == 1
    again = asked.index("?again")
    assert "model.safetensors" in asked[:again]
    assert asked[again + 1] == "?deleted" and "model.safetensors" in asked[again:]
