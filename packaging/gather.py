"""The steps of `packaging/build` that handle files.

`notices` writes the licences of all that is in the binary. `packages` turns the wheels in target/dist into archives and
an npm package, so that all three hold the same binary, and writes the checksums.
"""

import hashlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

HERE: Path = Path(__file__).resolve().parent
DIST: Path = HERE.parent / "target" / "dist"
NOTICES: Path = HERE / "LICENSES.txt"

# The end of a wheel's tag, and the name of that platform to Node.
PLATFORMS: dict[str, str] = {
    r"linux\w+_x86_64": "linux-x64",
    r"linux\w+_aarch64": "linux-arm64",
    r"macosx\w+_x86_64": "darwin-x64",
    r"macosx\w+_arm64": "darwin-arm64",
    r"win_amd64": "win32-x64",
}


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], cwd=HERE.parent, encoding="utf-8")


def crates() -> list[dict[str, Any]]:
    return json.loads(cargo("metadata", "--format-version=1"))["packages"]


def notices() -> None:
    tree: str = cargo("tree", "--target=all", "--edges=normal,no-proc-macro", "--prefix=none")
    linked: set[str] = {" ".join(line.split()[:2]) for line in tree.splitlines()}
    users: dict[str, list[str]] = {(HERE.parent / "LICENSE").read_text("utf-8"): ["Callboard"]}
    for crate in crates():
        name: str = f"{crate['name']} v{crate['version']}"
        if crate["source"] and name in linked:
            folder: Path = Path(crate["manifest_path"]).parent
            files: list[Path] = [file for file in sorted(folder.iterdir()) if re.match(r"(?i)licen[cs]e|copying|notice", file.name)]
            texts: list[str] = [file.read_text("utf-8", "replace") for file in files if file.is_file()]
            for text in texts or [f"Licensed under {crate['license']}."]:
                users.setdefault(text, []).append(name)
    NOTICES.write_text("".join(f"{'=' * 80}\n{', '.join(names)}\n\n{text}\n" for text, names in users.items()), "utf-8")


def unpack_binary(wheel: Path, folder: Path) -> None:
    with zipfile.ZipFile(wheel) as files:
        [name] = [name for name in files.namelist() if ".data/scripts/" in name]
        binary: Path = folder / Path(name).name
        folder.mkdir()
        binary.write_bytes(files.read(name))
        binary.chmod(0o755)


def packages() -> None:
    [version] = [crate["version"] for crate in crates() if crate["name"] == "callboard"]
    if json.loads((HERE.parent / "server.json").read_text("utf-8"))["version"] != version:
        sys.exit(f"server.json does not have the version {version}")
    wheels: list[Path] = sorted(DIST.glob(f"callboard-{version}-*.whl"))
    if not wheels:
        sys.exit(f"{DIST} has no wheel of version {version}; name a target, such as x86_64-unknown-linux-musl")
    with tempfile.TemporaryDirectory() as scratch:
        npm: Path = shutil.copytree(HERE / "npm", Path(scratch) / "npm")
        for wheel in wheels:
            [platform] = [platform for tag, platform in PLATFORMS.items() if re.search(f"{tag}$", wheel.stem)]
            unpack_binary(wheel, npm / platform)
            name: str = f"callboard-{version}-{platform}"
            shutil.copy(NOTICES, shutil.copytree(npm / platform, Path(scratch) / name))
            shutil.make_archive(str(DIST / name), "zip" if platform == "win32-x64" else "gztar", scratch, name)
        for file in (NOTICES, HERE / "README.md"):
            shutil.copy(file, npm)
        manifest: Path = npm / "package.json"
        manifest.write_text(json.dumps({**json.loads(manifest.read_text("utf-8")), "version": version}, indent=2), "utf-8")
        subprocess.run([shutil.which("npm") or "npm", "pack", "--silent", "--pack-destination", DIST], cwd=npm, check=True)
    made: list[Path] = sorted(DIST.glob(f"callboard-{version}[-.]*"))
    (DIST / "SHA256SUMS").write_text("".join(f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in made))


if __name__ == "__main__":
    {"notices": notices, "packages": packages}[sys.argv[1]]()
