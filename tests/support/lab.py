"""A project to publish from. Its images are real and tiny, and their results are fixtures."""

import io
import uuid

import requests

from builder.matrix.project import Project
from builder.recipe.identity import identity
from builder.results.store import Store
from builder.runtimes.registry import MANIFEST_TYPES
from tests.support.engines import config_digest
from tests.support.evidence import probe, record, result, whole
from tests.support.samples import write_matrix

H100 = ("NVIDIA H100 PCIe", "9.0")
FOUND = {"torch": "2.4.0+cu121", "cuda": "12.1", "python": "3.11.9", "packages": {"torch": "2.4.0+cu121"}}


class Lab:
    def __init__(self, project, engine, registry):
        self.project, self.engine, self.registry = project, engine, registry
        self.to = f"{registry.host}/torch"
        self.store = Store(project.path / "results")
        self.images = []  # config digests
        self.handles = {}  # the engine's id for each
        blocks = [{"name": name, "base": "cu121", "torch": "preinstalled"} for name in ("one", "two")]
        write_matrix(project, *blocks, targets={"h100": "H100"})
        project.run("lock")

    def about(self, name):
        loaded = Project.load(self.project.path / "matrix.yaml", None)
        (cell,) = loaded.matrix.select([name])
        return {"cell": name, "inputs": identity(loaded, cell).inputs}

    def build(self, name="one", steps="", **fields):
        dockerfile = f"FROM scratch\nCOPY Dockerfile /{uuid.uuid4().hex}\n{steps}"
        image, _ = self.engine.images.build(fileobj=io.BytesIO(dockerfile.encode()), rm=True)
        config = config_digest(self.engine, image.id)
        self.images.append(config)
        self.handles[config] = image.id
        self.store.add_record(record(**self.about(name) | {"handle": image.id, "image": config} | fields))
        return config

    def passes(self, image, name="one", gpu=None, status="pass", on_cpu="pass", **fields):
        probes = whole(probe(on_cpu), probe(status, "cuda"), devices=("cpu", "cuda")) if gpu else whole(probe(status))
        probes = [each for each in probes if each["id"].startswith(tuple(fields.get("selection", [""])))]
        fields = self.about(name) | {"image": image} | fields
        self.store.add_result(result(*probes, gpu=gpu, environment=FOUND, **fields))
        return image

    def publish(self, *arguments, require="cpu", **options):
        return self.project.run(
            "publish", "--to", self.to, "--cell", "one", "--require", require, *arguments, **options
        )

    def get(self, path, registry=None):
        registry = registry or self.registry
        headers = {"Accept": ", ".join(MANIFEST_TYPES)}
        return requests.get(f"{registry.url}/v2/torch/{path}", headers=headers, auth=registry.auth, timeout=10)

    def tagged(self, tag="one"):
        return self.get(f"manifests/{tag}").json().get("config", {}).get("digest")

    def tags(self):
        return {tag: self.get(f"manifests/{tag}").text for tag in self.get("tags/list").json().get("tags") or []}
