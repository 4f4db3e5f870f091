#!/usr/bin/env python3
"""Backfills a job log with run times that are predicted from each user's last jobs.

The log is in the Standard Workload Format. By default this plays its second half in a model, with and without
predictions. --scheduler also replays it under ./policy, with each user's last run times in an annotation.

Which jobs have ended when another arrives depends on the schedule. The annotations come from the model's schedule,
so the script counts those that name a job which had not ended by then in the replay.
"""
import argparse
import itertools
import json
import math
import subprocess
import tempfile
import time
from collections import defaultdict, deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# The best of --tune that keeps the longest wait within 1.25 times that with estimates. The policy has the same margin.
LAST, MARGIN = 2, 2
YEAR_2030 = 1_893_456_000


@dataclass(frozen=True, eq=False)
class Job:
    name: str
    user: str
    nodes: int
    arrival: int
    estimate: int
    duration: int


Starts = dict[Job, int]
Known = dict[Job, list[Job]]  # the last jobs of a job's user that had ended when it arrived


def load(path: Path) -> list[Job]:
    lines = (line.split() for line in path.read_text().splitlines())
    jobs = [Job(f"j{f[0]}", f[11], int(f[7]), int(f[1]), int(f[8]), int(f[3]))
            for f in lines if f and not f[0].startswith(";")]
    return sorted(jobs, key=lambda job: job.arrival)


def reservation(head: Job, free: int, running: Starts) -> tuple[int, int]:
    """Returns when the estimates let a job start, and how many nodes it leaves over then."""
    freed: dict[int, int] = defaultdict(int)
    for job, start in running.items():
        freed[start + job.estimate] += job.nodes
    for moment in sorted(freed):
        free += freed[moment]
        if free >= head.nodes:
            return moment, free - head.nodes
    raise SystemExit(f"job {head.name} is larger than the machine; see --nodes")


def model(jobs: list[Job], free: int, last: int, margin: int) -> tuple[Starts, Known]:
    """Schedules as the policy does. With last=0 it predicts nothing, and is the example policy backfill."""
    starts: Starts = {}
    running: Starts = {}
    known: Known = {}
    waiting: dict[Job, float] = {}  # oldest first, with the predictions
    ended: dict[str, deque[Job]] = defaultdict(lambda: deque(maxlen=last))
    future = deque(jobs)
    while future or running:
        now = min((start + job.duration for job, start in running.items()), default=future[0].arrival if future else 0)
        now = min(now, future[0].arrival) if future else now
        for job in [job for job, start in running.items() if start + job.duration == now]:
            del running[job]
            free += job.nodes
            ended[job.user].append(job)
        while future and future[0].arrival == now:
            job = future.popleft()
            known[job] = list(ended[job.user])
            runs = [earlier.duration for earlier in known[job]] or [job.estimate]
            waiting[job] = min(job.estimate, sum(runs) / len(runs))
        while waiting:
            job = next(iter(waiting))
            if job.nodes > free:
                deadline, over = reservation(job, free, running)
                allowed = [other for other, predicted in waiting.items() if other.nodes <= free and (
                    other.nodes <= over or now + min(other.estimate, math.ceil(margin * predicted)) <= deadline)]
                if not allowed:
                    break
                job = min(allowed, key=waiting.__getitem__)
            del waiting[job]
            free -= job.nodes
            starts[job] = running[job] = now
    return starts, known


def objects(known: Known, nodes: int) -> list[dict[str, Any]]:
    """Returns the nodes, and for each job a gang of pods that each fill one."""
    room = {"cpu": "1", "memory": "1Gi", "pods": "110"}
    items: list[dict[str, Any]] = [
        {"apiVersion": "v1", "kind": "Node", "metadata": {"name": f"n{i}"}, "status": {"allocatable": room}}
        for i in range(nodes)]
    spec = {"containers": [{"name": "job", "image": "job", "resources": {"requests": {"cpu": "1"}}}]}
    for job, earlier in known.items():
        annotations = {"policy-scheduler/gang-min": str(job.nodes), "policy-scheduler/run-time": f"{job.estimate}s",
                       "policy-scheduler/runs-for": f"{job.duration}s"}
        if earlier:
            annotations["last-runs"] = ",".join(str(other.duration) for other in earlier)
        created = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(YEAR_2030 + job.arrival))
        for i in range(job.nodes):
            items.append({"apiVersion": "v1", "kind": "Pod", "spec": spec, "metadata": {
                "name": f"{job.name}-{i}", "namespace": "default", "creationTimestamp": created,
                "labels": {"policy-scheduler/gang": job.name}, "annotations": annotations}})
    return items


def replay(scheduler: str, known: Known, nodes: int) -> Starts:
    with tempfile.TemporaryDirectory() as folder:
        history = Path(folder, "history.json")
        history.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects(known, nodes)}))
        output = subprocess.check_output([scheduler, "replay", "-f", str(history), "-o", "json", "--fail-on",
                                          "pending,error", "--policy-dir", str(Path(__file__).parent / "policy")])
    started = {pod["name"]: pod["started"] - YEAR_2030 for pod in json.loads(output)["pods"]}
    return {job: max(started[f"{job.name}-{i}"] for i in range(job.nodes)) for job in known}


def show(title: str, starts: Starts) -> None:
    waits = {job: start - job.arrival for job, start in starts.items()}
    slowdowns = [max(1, (wait + job.duration) / max(10, job.duration)) for job, wait in waits.items()]
    print(f"{title}: mean slowdown {sum(slowdowns) / len(waits):.2f}, "
          f"longest wait {max(waits.values()) / 86400:.2f} days", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("log", type=Path)
    parser.add_argument("--nodes", type=int, default=100, help="the size of the machine")
    parser.add_argument("--jobs", type=int, help="play only this many jobs of the half")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--tune", action="store_true", help="try other settings in the model, on the first half")
    mode.add_argument("--scheduler", help="the path of policy-scheduler")
    args = parser.parse_args()
    jobs = load(args.log)
    half = len(jobs) // 2
    jobs = (jobs[:half] if args.tune else jobs[half:])[:args.jobs]
    if not jobs:
        parser.error(f"{args.log}: no jobs to play")

    show("model, estimates", model(jobs, args.nodes, 0, 1)[0])
    if args.tune:
        for last, margin in itertools.product([1, 2, 4], repeat=2):
            show(f"model, last {last}, margin {margin}", model(jobs, args.nodes, last, margin)[0])
        return
    modelled, known = model(jobs, args.nodes, LAST, MARGIN)
    show("model, predictions", modelled)
    if args.scheduler:
        starts = replay(args.scheduler, known, args.nodes)
        show("replay, predictions", starts)
        moved = sum(starts[job] != modelled[job] for job in jobs)
        early = sum(any(starts[other] + other.duration > job.arrival for other in known[job]) for job in jobs)
        print(f"of {len(jobs)} jobs, {moved} start at another time than in the model, "
              f"and {early} were told of a job that had not ended")


if __name__ == "__main__":
    main()
