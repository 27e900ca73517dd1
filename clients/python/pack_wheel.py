"""Writes the wheel. Nothing is compiled, so the binary may be of any architecture or profile."""

import argparse
import base64
import hashlib
import os
import stat
import time
import zipfile
from pathlib import Path

import tomllib

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parent.parent
# The `e_machine` of an ELF header.
MACHINES = {"x86_64": 62, "aarch64": 183}
# A static binary needs no C library, so one wheel serves glibc and musl.
PLATFORMS = ["manylinux2014", "manylinux_2_17", "musllinux_1_1", "musllinux_1_2"]
CLASSIFIERS = [
    "Framework :: Pytest",
    "Operating System :: POSIX :: Linux",
    "Topic :: Software Development :: Testing",
    "Typing :: Typed",
]
EARLIEST_ZIP_TIME = 315532800


def read_crate() -> dict[str, str]:
    """The fields of the crate that the wheel repeats."""
    shared = tomllib.loads((REPOSITORY / "Cargo.toml").read_text("utf-8"))["workspace"]["package"]
    own = tomllib.loads((REPOSITORY / "supervisor/Cargo.toml").read_text("utf-8"))["package"]
    return {
        "Name": own["name"],
        "Version": shared["version"],
        "Summary": own["description"],
        "Keywords": ",".join(own["keywords"]),
        "License-Expression": shared["license"],
    }


def headers(fields: list[tuple[str, str]]) -> bytes:
    return "".join(f"{name}: {value}\n" for name, value in fields).encode()


def dist_info(crate: dict[str, str], platforms: list[str]) -> dict[str, bytes]:
    metadata = [
        ("Metadata-Version", "2.4"),
        *crate.items(),
        ("License-File", "LICENSE"),
        *(("Classifier", classifier) for classifier in CLASSIFIERS),
        ("Description-Content-Type", "text/markdown"),
    ]
    wheel = [("Wheel-Version", "1.0"), ("Generator", "neo-harness"), ("Root-Is-Purelib", "false")]
    return {
        "METADATA": headers(metadata) + b"\n" + (REPOSITORY / "README.md").read_bytes(),
        "WHEEL": headers(wheel + [("Tag", f"py3-none-{platform}") for platform in platforms]),
        "entry_points.txt": b"[pytest11]\nneo_harness = neo_harness.pytest_plugin\n",
        "licenses/LICENSE": (REPOSITORY / "LICENSE").read_bytes(),
    }


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def pack(binary: bytes, arch: str, directory: Path) -> Path:
    crate, platforms = read_crate(), [f"{platform}_{arch}" for platform in PLATFORMS]
    stem = f"neo_harness-{crate['Version']}"
    script, record = f"{stem}.data/scripts/neo-harness", f"{stem}.dist-info/RECORD"
    sources = [*sorted(HERE.glob("neo_harness/*.py")), HERE / "neo_harness/py.typed"]
    files = {str(path.relative_to(HERE)): path.read_bytes() for path in sources}
    files[script] = binary
    for name, content in dist_info(crate, platforms).items():
        files[f"{stem}.dist-info/{name}"] = content
    files[record] = "".join([*(record_line(*it) for it in files.items()), f"{record},,\n"]).encode()

    stamp = max(int(os.environ.get("SOURCE_DATE_EPOCH", 0)), EARLIEST_ZIP_TIME)
    directory.mkdir(parents=True, exist_ok=True)
    wheel = directory / f"{stem}-py3-none-{'.'.join(platforms)}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name, time.gmtime(stamp)[:6])
            entry.external_attr = (stat.S_IFREG | (0o755 if name == script else 0o644)) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return wheel


def main() -> None:
    parser = argparse.ArgumentParser(prog="pack", description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("arch", choices=MACHINES)
    parser.add_argument("directory", type=Path)
    args = parser.parse_args()
    try:
        binary = args.binary.read_bytes()
    except OSError as cause:
        parser.error(f"cannot read {args.binary}: {cause.strerror}")
    if binary[:4] != b"\x7fELF" or int.from_bytes(binary[18:20], "little") != MACHINES[args.arch]:
        parser.error(f"{args.binary} is not a Linux program for {args.arch}")
    print(pack(binary, args.arch, args.directory))


if __name__ == "__main__":
    main()
