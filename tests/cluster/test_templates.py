"""The deployment files agree with one another and with the versions that are tested."""

import re
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]


def test_the_job_names_the_ray_and_the_user_that_the_image_has():
    image = (ROOT / "cluster/deploy/Dockerfile").read_text()
    job = yaml.safe_load((ROOT / "cluster/deploy/rayjob.yaml").read_text())
    cluster = job["spec"]["rayClusterSpec"]
    (tested,) = re.findall(r"^ray==(.*)", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    assert cluster["rayVersion"] == tested
    assert f"ray[default]=={tested}" in image
    for group in cluster["headGroupSpec"], *cluster["workerGroupSpecs"]:
        assert f"USER {group['template']['spec']['securityContext']['runAsUser']}\n" in image
