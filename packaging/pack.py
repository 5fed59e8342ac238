"""Packs a built binary for this platform: two npm packages, a wheel and an archive."""

import argparse
import base64
import gzip
import hashlib
import io
import json
import os
import platform
import re
import stat
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parent
CRATE = tomllib.loads((REPOSITORY / "Cargo.toml").read_text("utf-8"))["package"]
VERSION = CRATE["version"]
LICENSES = ["LICENSE-APACHE", "LICENSE-MIT"]
# Every file gets this time, so that the same binary gives the same checksums.
MODIFIED = 1_700_000_000


@dataclass(frozen=True)
class Platform:
    """One platform, by the names that npm, Rust and pip have for it."""

    os: str
    cpu: str
    rust_target: str
    wheel_machine: str

    @property
    def npm_package(self) -> str:
        return f"taskward-{self.os}-{self.cpu}"


# The keys are what `uname -sm` prints.
PLATFORMS = {
    "Linux x86_64": Platform("linux", "x64", "x86_64-unknown-linux-gnu", "x86_64"),
    "Linux aarch64": Platform("linux", "arm64", "aarch64-unknown-linux-gnu", "aarch64"),
    "Darwin x86_64": Platform("darwin", "x64", "x86_64-apple-darwin", "x86_64"),
    "Darwin arm64": Platform("darwin", "arm64", "aarch64-apple-darwin", "arm64"),
}


class File(NamedTuple):
    content: bytes
    mode: int = 0o644


Files = dict[str, File]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--glibc", type=parse_version, help="fail if the binary needs a newer one")
    options = parser.parse_args()
    out, path = options.out, options.binary.absolute()

    system = f"{platform.system()} {platform.machine()}"
    target = PLATFORMS.get(system) or sys.exit(f"there are no packages for {system}")
    check_version(path)
    print(f"binary: {path}")
    if target.os == "linux":
        major, minor = glibc = needed_glibc(path)
        print(f"it runs on glibc {major}.{minor} or newer")
        if options.glibc and glibc > options.glibc:
            sys.exit(f"{path} needs too new a glibc; `objdump -T` shows for which symbols")
        wheel_platform = f"manylinux_{major}_{minor}_{target.wheel_machine}"
    else:
        wheel_platform = f"macosx_11_0_{target.wheel_machine}"

    binary, server = File(path.read_bytes(), 0o755), registry_entry()
    archive = {"taskward": binary, **from_repository("README.md", *LICENSES)}
    tag = f"py3-none-{wheel_platform}"
    packages = {
        f"taskward-{VERSION}.tgz": tar(npm_launcher(server["name"]), "package/"),
        f"{target.npm_package}-{VERSION}.tgz": tar(npm_binary(target, binary), "package/"),
        f"taskward-{VERSION}-{tag}.whl": wheel(binary, tag, server["name"]),
        f"taskward-{target.rust_target}.tar.gz": tar(archive),
        "server.json": json_file(server).content,
    }
    sums = [f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in packages.items()]
    packages["SHA256SUMS"] = "".join(sums).encode()
    out.mkdir(parents=True, exist_ok=True)
    for name, data in packages.items():
        (out / name).write_bytes(data)
        print(out / name)


def check_version(binary: Path) -> None:
    """Running the binary also shows that it is for this platform."""
    ran = subprocess.run(
        [binary, "--version"], stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    if ran.stdout.split()[:2] != [b"taskward", VERSION.encode()]:
        sys.exit(f"{binary} is not taskward {VERSION}; build it from this checkout")


def needed_glibc(binary: Path) -> tuple[int, ...]:
    """The newest glibc that a symbol is from, and at least the oldest that Rust supports."""
    symbols = subprocess.check_output(["readelf", "--version-info", "--wide", binary], text=True)
    return max(map(parse_version, ["2.17", *re.findall(r"Name: GLIBC_(\d+\.\d+)", symbols)]))


def parse_version(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(".")))


def registry_entry() -> dict[str, Any]:
    """The MCP registry gives each GitHub account the names under `io.github.ACCOUNT`."""
    server: dict[str, Any] = json.loads((REPOSITORY / "server.json").read_bytes())
    if owner := os.environ.get("GITHUB_REPOSITORY_OWNER"):
        server["name"] = server["name"].replace("OWNER", owner)
    return server


def npm_launcher(mcp_name: str) -> Files:
    manifest = npm_manifest("taskward", CRATE["description"]) | {
        "keywords": CRATE["keywords"],
        "mcpName": mcp_name,
        "os": sorted({it.os for it in PLATFORMS.values()}),
        # Yarn gives a command to Node, whatever its first line says, unless it ends in `.bin`.
        "bin": {"taskward": "bin/taskward.bin"},
        "optionalDependencies": {it.npm_package: VERSION for it in PLATFORMS.values()},
    }
    return {
        "package.json": json_file(manifest),
        "bin/taskward.bin": File((HERE / "launcher").read_bytes(), 0o755),
        **from_repository("README.md", *LICENSES),
    }


def npm_binary(target: Platform, binary: File) -> Files:
    description = f"The binary of taskward for {target.rust_target}"
    manifest = npm_manifest(target.npm_package, description)
    manifest |= {"os": [target.os], "cpu": [target.cpu]}
    if target.os == "linux":
        manifest["libc"] = ["glibc"]
    return {
        "package.json": json_file(manifest),
        "bin/taskward": binary,
        **from_repository(*LICENSES),
    }


def npm_manifest(name: str, description: str) -> dict[str, Any]:
    manifest = {
        "name": name,
        "version": VERSION,
        "description": description,
        "license": CRATE["license"],
        # Yarn would otherwise keep the package in a zip file, from which nothing can be run.
        "preferUnplugged": True,
    }
    # npm accepts a provenance statement only from the repository that the package names.
    if repository := os.environ.get("GITHUB_REPOSITORY"):
        manifest["repository"] = {"type": "git", "url": f"git+https://github.com/{repository}.git"}
    return manifest


def wheel(binary: File, tag: str, mcp_name: str) -> bytes:
    """An installer puts the files of `.data/scripts` on the PATH as they are."""
    info = f"taskward-{VERSION}.dist-info"
    metadata = [
        "Metadata-Version: 2.4",
        "Name: taskward",
        f"Version: {VERSION}",
        f"Summary: {CRATE['description']}",
        f"License-Expression: {CRATE['license']}",
        *(f"License-File: {name}" for name in LICENSES),
        "Description-Content-Type: text/markdown",
        "",
        (REPOSITORY / "README.md").read_text("utf-8"),
        # The MCP registry looks for this line, to verify who owns the package.
        f"<!-- mcp-name: {mcp_name} -->",
    ]
    layout = ["Wheel-Version: 1.0", "Generator: taskward", "Root-Is-Purelib: false", f"Tag: {tag}"]
    files = {
        f"taskward-{VERSION}.data/scripts/taskward": binary,
        f"{info}/METADATA": text_file(metadata),
        f"{info}/WHEEL": text_file(layout),
        **{f"{info}/licenses/{name}": file for name, file in from_repository(*LICENSES).items()},
    }
    record = []
    for name, file in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(file.content).digest())
        record.append(f"{name},sha256={digest.decode().rstrip('=')},{len(file.content)}")
    files[f"{info}/RECORD"] = text_file([*record, f"{info}/RECORD,,"])

    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, file in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (stat.S_IFREG | file.mode) << 16
            archive.writestr(entry, file.content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def tar(files: Files, prefix: str = "") -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, file in files.items():
            entry = tarfile.TarInfo(prefix + name)
            entry.size, entry.mode, entry.mtime = len(file.content), file.mode, MODIFIED
            archive.addfile(entry, io.BytesIO(file.content))
    return gzip.compress(packed.getvalue(), compresslevel=6, mtime=MODIFIED)


def from_repository(*names: str) -> Files:
    return {name: File((REPOSITORY / name).read_bytes()) for name in names}


def json_file(value: object) -> File:
    return text_file([json.dumps(value, indent=2)])


def text_file(lines: list[str]) -> File:
    return File("".join(f"{line}\n" for line in lines).encode())


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"packaging/build: {error}")
