"""A cell that leaves the compiler out says so, and needs no pass of the probes that compile."""

from builder.matrix.project import Project
from builder.verdicts.judge import Judge
from tests.support.evidence import evidence, probe, result, whole
from tests.support.samples import write_matrix

BLOCKS = [
    {"name": "a-lean", "cuda": "cu121", "torch": "2.4", "compiler": False},
    {"name": "b-whole", "cuda": "cu121", "torch": "2.4", "compiler": True},
]


def test_every_verdict_says_so_and_a_compiler_is_preferred(project):
    write_matrix(project, *BLOCKS, targets={"h100": "H100", "b200": "B200"})
    for cell in project.run("plan", "--format=json").json["cells"]:
        says_so = [verdict["reasons"][-1]["id"] == "no-compiler" for verdict in cell["targets"].values()]
        assert says_so == [cell["name"] == "a-lean"] * 3
    ranked = project.run("recommend", "--gpu=H100", "--format=json").json["cells"]
    assert [choice["cell"] for choice in ranked] == ["b-whole", "a-lean"]


def test_only_a_cell_with_a_compiler_waits_for_the_compile_probes(project):
    write_matrix(project, *BLOCKS)
    not_run = [probe("skipped", id=name, unmet=True) for name in ("compile/kernel", "compile/training")]
    cells = Project.load(project.path / "matrix.yaml", None).matrix.cells
    verdicts = [Judge(cell, evidence(cell, [result(*whole(*not_run))])).verdict(cell.targets[0]) for cell in cells]
    assert [verdict.verdict for verdict in verdicts] == ["good", "likely"]
    assert "compile/kernel, compile/training" in verdicts[1].reasons[0].text
