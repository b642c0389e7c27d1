# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""How 'make test-all' chooses its stages, and resumes."""

import subprocess

import pytest

from c2lab.base.paths import CHECKOUT
from dev.check import STAGES, Stage, run_stages
from dev.passes import Passes


class Project:
    """A checkout with three stages, which note that they ran."""

    def __init__(self, root):
        self.root = root
        self.source = root / "tools/source.cc"
        self.source.parent.mkdir()
        self.source.write_text("one")
        self.failing = set()
        self.meanwhile = lambda name: None

    def run(self, resume=True):
        ran = []

        def stage(name, **options):
            def run(tally):
                ran.append(name)
                self.meanwhile(name)
                tally.failures += self.failing & {name}

            return Stage(name, "", run, **options)

        stages = [stage("a"), stage("b", in_background=True), stage("c")]
        self.tally = run_stages(stages, Passes(self.root, self.root / "build/passed"), resume)
        return "".join(sorted(ran))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.mark.parametrize("name", "abc")
def test_only_what_has_not_passed_runs_again(project, name):
    project.failing = {name}
    assert (project.run(), project.tally.failures) == ("abc", [name])
    project.failing = set()
    assert (project.run(), project.run()) == (name, "")
    assert "passed earlier on this tree" in project.tally.summary()


def test_a_failure_cancels_an_earlier_pass(project):
    project.run()
    project.failing = {"a"}
    assert (project.run(resume=False), project.run()) == ("abc", "a")


def test_an_interrupted_run_resumes(project):
    def interrupt(name):
        if name == "c":
            raise KeyboardInterrupt

    project.meanwhile = interrupt
    with pytest.raises(KeyboardInterrupt):
        project.run()
    project.meanwhile = lambda name: None
    assert project.run() == "c"


@pytest.mark.parametrize(
    "change",
    [
        lambda source: source.write_text("two"),
        lambda source: source.chmod(0o755),
        lambda source: source.unlink(),
        lambda source: source.rename(source.with_name("other.cc")),
        lambda source: source.with_name("new.cc").touch(),
    ],
    ids=["content", "mode", "removal", "name", "addition"],
)
def test_a_changed_tree_has_not_passed(project, change):
    project.run()
    change(project.source)
    assert project.run() == "abc"


def test_a_shortened_run_does_not_stand_for_a_full_one(project, monkeypatch):
    monkeypatch.setenv("C2_SOAK_SECONDS", "1")
    project.run()
    monkeypatch.delenv("C2_SOAK_SECONDS")
    assert project.run() == "abc"


def test_a_stage_that_saw_the_tree_change_has_passed_on_neither(project):
    project.meanwhile = lambda name: project.source.write_text("two")
    project.run()
    project.meanwhile = lambda name: None
    project.source.write_text("one")
    assert "a" in project.run()


def test_products_are_no_change(project):
    project.run()
    (project.root / "build/c2emu").touch()
    (project.root / "tools/__pycache__").mkdir()
    (project.root / "tools/__pycache__/cli.pyc").touch()
    assert project.run() == ""


def make(*arguments):
    return subprocess.run(["make", "-s", *arguments], cwd=CHECKOUT, capture_output=True, text=True)


def test_each_stage_is_listed_and_in_the_manual():
    names = [line.split()[0] for line in make("stages").stdout.splitlines()]
    assert names == [stage.name for stage in STAGES]
    manual = (CHECKOUT / "Documentation/internals/testing.md").read_text()
    assert [name for name in names if f"| `{name}` |" not in manual] == []


def test_each_system_test_has_a_stage():
    staged = {CHECKOUT / word for stage in STAGES for word in stage.pytest_arguments.split()}
    assert not set(CHECKOUT.glob("tests/system/test_*.py")) - staged


def test_unknown_stage_is_refused():
    done = make("test-all", "STAGES=lint nonesuch")
    assert done.returncode and "unknown stage 'nonesuch'" in done.stderr
