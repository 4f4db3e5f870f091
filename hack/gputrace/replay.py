#!/usr/bin/env python3
"""Replays Alibaba's GPU trace through `simulate`, and measures how much of the cluster's GPU capacity it hands out.

usage: replay.py --trace DIR [--list NAME] [--seeds N] [--first-seed N] [--curve CSV] -- SCHEDULER [FLAG...]
       replay.py --trace DIR [--list NAME] --export JSON

docs/maintainers/benchmarks.md has the method. A run fails if it overfills a device, or a node's CPU or memory.
"""
import argparse
import csv
import json
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

DRIVER = "gpu.example.com"
DRA = "resource.k8s.io/v1"
WHOLE = 1000  # a GPU's capacity
MOST_DEMAND = 130  # in percent of the cluster's capacity


def rows(path: Path, *numbers: str) -> list[dict]:
    with open(path, newline="") as file:
        return [{**row, **{key: int(row[key]) for key in numbers}} for row in csv.DictReader(file)]


def demand(pod: dict) -> int:
    return pod["num_gpu"] * pod["gpu_milli"]


def arrivals(pods: list[dict], capacity: int, seed: int) -> list[dict]:
    """The pods in a random order, then random copies, until they ask for 130% of capacity."""
    rng, stream, asked = random.Random(seed), [], 0
    waiting = rng.sample(pods, len(pods))
    while asked < MOST_DEMAND / 100 * capacity:
        pod = waiting.pop() if waiting else rng.choice(pods)
        stream.append({**pod, "name": f"pod-{len(stream):05}"})
        asked += demand(pod)
    return stream


def manifests(nodes: list[dict], stream: list[dict]) -> list[dict]:
    items = [{"apiVersion": DRA, "kind": "DeviceClass", "metadata": {"name": "gpu"}, "spec": {}}]
    for node in nodes:
        name = node["sn"]
        devices = [{"name": f"gpu-{i}", "allowMultipleAllocations": True, "attributes": {"model": {"string": node["model"]}},
                    "capacity": {"milli": {"value": str(WHOLE)}}} for i in range(node["gpu"])]
        items += [
            {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
             "status": {"allocatable": {"cpu": f"{node['cpu_milli']}m", "memory": f"{node['memory_mib']}Mi", "pods": "1001"}}},
            {"apiVersion": DRA, "kind": "ResourceSlice", "metadata": {"name": name},
             "spec": {"driver": DRIVER, "nodeName": name, "pool": {"name": name, "generation": 1, "resourceSliceCount": 1}, "devices": devices}}]
    for pod in stream:
        metadata = {"name": pod["name"], "namespace": "default"}
        requests = {"cpu": f"{pod['cpu_milli']}m", "memory": f"{pod['memory_mib']}Mi"}
        spec = {"containers": [{"name": "c", "image": "job", "resources": {"requests": requests}}]}
        if pod["num_gpu"]:
            request = {"deviceClassName": "gpu", "count": pod["num_gpu"], "capacity": {"requests": {"milli": str(pod["gpu_milli"])}}}
            items.append({"apiVersion": DRA, "kind": "ResourceClaim", "metadata": metadata,
                          "spec": {"devices": {"requests": [{"name": "gpu", "exactly": request}]}}})
            spec["resourceClaims"] = [{"name": "gpu", "resourceClaimName": pod["name"]}]
        items.append({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    return items


def judge(nodes: list[dict], stream: list[dict], placements: list[dict]) -> list[float]:
    """Returns the percentage of GPU capacity handed out when demand reached 0%, 1% and so on of it."""
    room = Counter()
    for node in nodes:
        room.update({(node["sn"], "cpu"): node["cpu_milli"], (node["sn"], "memory"): node["memory_mib"]})
        room.update({(node["sn"], f"gpu-{i}"): WHOLE for i in range(node["gpu"])})
    capacity, placed = WHOLE * sum(node["gpu"] for node in nodes), {p["name"]: p for p in placements}
    asked = given = 0
    curve: list[float] = []
    for pod in stream:
        asked += demand(pod)
        while len(curve) < MOST_DEMAND and 100 * asked > len(curve) * capacity:
            curve.append(100 * given / capacity)
        if node := placed[pod["name"]]["node"]:
            devices = {d["device"] for d in placed[pod["name"]].get("devices") or [] if d["pool"] == node}
            if len(devices) != pod["num_gpu"]:
                sys.exit(f"{pod['name']} wants {pod['num_gpu']} devices, and the output names {len(devices)} on its node")
            for what, amount in [("cpu", pod["cpu_milli"]), ("memory", pod["memory_mib"]), *((d, pod["gpu_milli"]) for d in devices)]:
                room[node, what] -= amount
                if room[node, what] < 0:
                    sys.exit(f"{pod['name']} overfills {what} of {node}")
            given += demand(pod)
    return [*curve, 100 * given / capacity]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=42)
    parser.add_argument("--trace", type=Path, required=True, help="the folder with the openb_*.csv files")
    parser.add_argument("--list", default="default", help="the pod list, such as gpushare100")
    parser.add_argument("--export", type=Path, help="write the list's pods here, as input for gpu_pod_sizes.rego, and run nothing")
    parser.add_argument("--curve", type=Path, help="write the mean allocation at each percent of demand here")
    parser.add_argument("command", nargs="*", help="the scheduler, then flags for its simulate")
    args = parser.parse_args()
    nodes = rows(args.trace / "openb_node_list_gpu_node.csv", "cpu_milli", "memory_mib", "gpu")
    pods = rows(args.trace / f"openb_pod_list_{args.list}.csv", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli")
    if args.export:
        args.export.write_text(json.dumps({"items": manifests([], pods)}))
        return
    if not args.command:
        parser.error("name the scheduler after --")
    curves = []
    for seed in range(args.first_seed, args.first_seed + args.seeds):
        stream = arrivals(pods, WHOLE * sum(node["gpu"] for node in nodes), seed)
        with tempfile.NamedTemporaryFile("w", suffix=".json") as cluster:
            json.dump({"apiVersion": "v1", "kind": "List", "items": manifests(nodes, stream)}, cluster)
            cluster.flush()
            before = os.times()
            output = subprocess.run([args.command[0], "simulate", "-f", cluster.name, "-o", "json", f"--seed={seed}", *args.command[1:]],
                                    stdout=subprocess.PIPE, check=True).stdout
            after = os.times()
        seconds = after.children_user + after.children_system - before.children_user - before.children_system
        curve = judge(nodes, stream, json.loads(output)["pods"])
        curves.append(curve)
        print(f"seed {seed}: {curve[100]:.2f}% at 100%, {curve[-1]:.2f}% at 130%, {seconds:.0f} s of CPU", flush=True)
    mean = [sum(column) / len(curves) for column in zip(*curves)]
    print(f"mean: {mean[100]:.2f}% at 100%, {mean[-1]:.2f}% at 130%")
    if args.curve:
        args.curve.write_text("demand,allocated\n" + "".join(f"{x},{y:.6f}\n" for x, y in enumerate(mean)))


if __name__ == "__main__":
    main()
